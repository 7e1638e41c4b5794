from apps.common.filters import excerpt


def test_an_excerpt_has_the_words_without_their_marks():
    assert excerpt("# Sent\n\n**1 < 2** & <b>\n\n| a | b |\n|---|---|\n| 3 | 4 |", 40) == "Sent 1 < 2 & <b> a b 3 4"
