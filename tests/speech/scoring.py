"""Word errors, without case or punctuation. Each Chinese character counts as a word."""

import re


def split_words(text):
    return re.findall(r"[\u4e00-\u9fff]|[^\W\u4e00-\u9fff]+", re.sub("['’]", "", text.casefold()))


def count_word_errors(reference, hypothesis):
    """Return the word-level edit distance between `reference` and `hypothesis`."""
    hypothesis = split_words(hypothesis)
    row = list(range(len(hypothesis) + 1))
    for row_index, word in enumerate(split_words(reference), 1):
        previous_row, row = row, [row_index]
        for index, hypothesis_word in enumerate(hypothesis):
            row.append(
                min(
                    previous_row[index] + (word != hypothesis_word),
                    previous_row[index + 1] + 1,
                    row[-1] + 1,
                )
            )
    return row[-1]


def get_word_error_rate(reference, hypothesis):
    return count_word_errors(reference, hypothesis) / len(split_words(reference))
