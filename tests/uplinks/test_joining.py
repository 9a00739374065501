import random

import pytest

from smsengine.uplinks.joining import GAP, Part, gather, join


def part(part_id, number, total, body, fmt=8):
    return Part(part_id, part_id, 1, fmt, 1, "13800138000", "1069", "", bytes((5, 0, 3, 7, total, number)) + body)


@pytest.mark.parametrize("seed", range(50))
def test_parts_cut_anywhere_and_arriving_in_any_order_give_the_text_once(seed):
    chance = random.Random(seed)
    words = "".join(chance.choices("a好😀，", k=chance.randint(20, 200)))
    fmt, encoding = chance.choice([(8, "utf-16-be"), (15, "gb18030")])
    whole = words.encode(encoding)
    cuts = [0, *sorted(chance.sample(range(1, len(whole)), chance.randint(1, 6))), len(whole)]
    numbers = chance.sample(range(1, len(cuts)), len(cuts) - 1)
    numbers.insert(chance.randint(1, len(numbers) - 1), numbers[0])
    made, waiting = [], []
    for part_id, number in enumerate(numbers, 1):
        done, waiting = gather(
            [*waiting, part(part_id, number, len(cuts) - 1, whole[cuts[number - 1] : cuts[number]], fmt)]
        )
        made += done
    assert ([(uplink.id, uplink.text, uplink.fault) for uplink in made], waiting) == ([(1, words, None)], [])


def test_a_reused_reference_ends_the_earlier_message_instead_of_mixing_the_two():
    done, waiting = gather([part(1, 1, 2, b"old", 0), part(2, 1, 2, b"new ", 0), part(3, 2, 2, b"one", 0)])
    assert ([(uplink.text, uplink.missing) for uplink in done], waiting) == ([("old" + GAP, 1), ("new one", 0)], [])


def test_parts_in_different_formats_are_each_read_in_their_own():
    assert join([part(1, 1, 2, b"ok ", 0), part(2, 2, 2, "好".encode("utf-16-be"))]).text == "ok 好"
