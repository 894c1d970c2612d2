"""English grapheme-to-phoneme conversion for Piper voices, with no GPL dependency."""
