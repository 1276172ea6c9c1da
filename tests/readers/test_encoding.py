import pytest

from lakegate.readers.encoding import find_utf8_word


@pytest.mark.parametrize("word", ["café", "Łodz", "it\u2019s", "€", "£5", "20°", "Москва", "Ελλάδα", "北京市朝阳区"])
@pytest.mark.parametrize("around", [b"", "Zoë; façade; «Müller»\n".encode("cp1252")])
def test_a_word_in_utf8_is_found_among_legacy_text(word, around):
    assert not find_utf8_word(around)
    assert find_utf8_word(around + word.encode()) and find_utf8_word(word.encode() + b";" + around)
