"""The shop's tools. The user comes from `ToolContext`, so the model cannot forge it."""

from vaiven import ToolContext, ToolError

ORDERS = {
    "A1": {"customer": "ana", "total": 40, "refunded": False},
    "A2": {"customer": "ana", "total": 900, "refunded": False},
}


def order(number: str, context: ToolContext) -> dict:
    """Look up one of the customer's orders."""
    record = ORDERS.get(number)
    if record is None or record["customer"] != context.user:
        raise ToolError("this customer has no such order.")
    return record


def pay_back(number: str, amount: float, context: ToolContext) -> str:
    """Refund an order."""
    record = order(number, context)
    if record["refunded"]:
        raise ToolError("it has already been refunded.")
    record["refunded"] = True
    return f"{amount:g} euros are on their way back."
