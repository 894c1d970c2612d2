import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from vaiven.speech.english.lexicon import pronounce_word
from vaiven.speech.english.normalization import normalize_text
from vaiven.speech.english.phonemes import phonemize_text


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("$3.50", "three dollars and fifty cents"),
        ("$1 or £0.01", "one dollar or one penny"),
        ("$5-$10", "five dollars to ten dollars"),
        ("€2.5M", "two point five million euros"),
        ("3,50 € or 20 USD", "three euros and fifty cents or twenty dollars"),
        ("$9/month", "nine dollars per month"),
        ("-4.7°C", "minus four point seven degrees Celsius"),
        ("2*3 - 1 = 5", "two times three minus one equals five"),
        ("10 - 3 - 2", "ten minus three minus two"),
        ("12.5%", "twelve point five percent"),
        ("1,234,567", "one million two hundred thirty-four thousand five hundred sixty-seven"),
        ("at 3:05 p.m.", "at three oh five PM"),
        ("9am-5pm", "nine AM to five PM"),
        ("9:00 or 18:30", "nine o'clock or eighteen thirty"),
        ("the 21st", "the twenty-first"),
        ("2027-01-05", "January fifth, twenty twenty-seven"),
        ("in 1999, the 1980s", "in nineteen ninety-nine, the nineteen eighties"),
        ("1½ kg", "one and one half kilograms"),
        ("1 kg, 10-20 km", "one kilogram, ten to twenty kilometers"),
        ("555-123-4567", "five five five, one two three, four five six seven"),
        ("order #0042", "order number zero zero four two"),
        ("v3.11.2", "v three point eleven point two"),
        ("Dr. Lee, e.g. on Elm St.", "doctor Lee, for example on Elm street"),
        ("ana@shop.com", "ana at shop dot com"),
        ("café", "cafe"),
        ("€1.299,00", "one thousand two hundred ninety-nine euros"),
        ("1.299 €", "one thousand two hundred ninety-nine euros"),
        ("€1.859 per litre", "one point eight five nine euros per litre"),
        ("1 500 €", "one thousand five hundred euros"),
        ("12 500,50 €", "twelve thousand five hundred euros and fifty cents"),
        ("1\u202f500 km", "one thousand five hundred kilometers"),
        ("₹2,50,000", "two hundred fifty thousand rupees"),
        ("Rs. 5 lakh", "five lakh rupees"),
        ("R$50 or R$ 1.200,5", "fifty reais or one thousand two hundred reais and fifty centavos"),
        ("US$5, HK$1 or ₩900", "five US dollars, one Hong Kong dollar or nine hundred won"),
        ("CHF 1'200.05", "one thousand two hundred Swiss francs and five centimes"),
        ("€3,5 for 1,5 kg", "three euros and fifty cents for one point five kilograms"),
        ("$1,000 - $200", "one thousand dollars minus two hundred dollars"),
        ("5 € - 10 €", "five euros to ten euros"),
        ("4, -5 or 3 -2", "four, minus five or three minus two"),
        ("1,5 €/kg", "one euro and fifty cents per kilogram"),
        ("10⁵", "ten to the power of five"),
        ("10²³ or 10⁻³", "ten to the power of twenty-three or ten to the power of minus three"),
        ("2.5e-3", "two point five times ten to the power of minus three"),
        ("5² ≠ 10", "five squared is not ten"),
        ("2⅛", "two and one eighth"),
        ("1/2.5 in 1.50s", "one over two point five in one point five zero s"),
        ("1,2,3", "one, two, three"),
        ("10.15 am", "ten fifteen AM"),
        ("3-5+2", "three minus five plus two"),
        ("8 / 2", "eight divided by two"),
        ("x - 1", "x minus one"),
        ("(2+3)*4", "open parenthesis two plus three close parenthesis times four"),
        ("+34 600 111 222", "plus three four, six zero zero, one one one, two two two"),
        ("You weren’t charged, and it can't ship", "You were not charged, and it cannot ship"),
        ("Isn't it late? Why aren't you open?", "Isn't it late? Why aren't you open?"),
    ],
)
def test_text_is_spelt_out(text, expected):
    assert normalize_text(text) == expected


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.text("0123456789$€%.,:-/ +apmsthx'AZ") | st.text())
def test_any_text_has_phonemes_and_no_digit_is_skipped(text):
    words = normalize_text(text)
    assert not re.search("[0-9]", words)
    assert bool(phonemize_text(words)) == bool(re.search("[A-Za-z]", words))


@pytest.mark.parametrize(
    ("word", "expected_phonemes"),
    [
        ("webhooks", "W EH1 B HH UH2 K S"),
        ("tokenized", "T OW1 K AH0 N AY2 Z D"),
        ("APIs", "EY1 | P IY1 | AY1 Z"),
        ("US", "Y UW1 | EH1 S"),
        ("NOT", "N AA1 T"),
        ("ZorbChat", "Z AO1 R B | CH AE1 T"),
        ("flimbo", "F L IH1 M B OW0"),
        ("npm", "EH1 N | P IY1 | EH1 M"),
    ],
)
def test_words_outside_the_dictionary_are_pronounced(word, expected_phonemes):
    assert " | ".join(map(" ".join, pronounce_word(word))) == expected_phonemes


def test_phonemes_are_the_british_ones_that_voices_expect():
    assert phonemize_text("The car is here, go for it.") == "ðə kˈɑːɹ ɪz hˈiə, ɡˈəʊ fɔːɹ ˈɪt."
    assert phonemize_text("Aren't you, weren't we") == "ˈɑːnt jˈuː, wˈɜːnt wˈiː"
    assert phonemize_text("I have read it, so read") == "aɪ hav ɹˈɛd ˈɪt, sˈəʊ ɹˈiːd"
