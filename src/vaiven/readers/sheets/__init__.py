"""Spreadsheets. Each reader builds `Sheet` objects, which `render_workbook` converts to text."""
