"""Questions on a few subjects, and a scripted embedder that understands some of them."""

import zlib

import numpy as np

from burnish.cases.clustering import Embedder, local
from burnish.cases.clustering.embedder import unit
from burnish.cases.clustering.grouping import group
from burnish.core.text import topic_words

LEAVE = ["Vacation balance?", "Holiday allowance?", "Leave entitlement?", "Vacation carryover?"]
PAY = ["Salary date?", "Wages missing?", "Paycheck late?", "Salary raise?"]
NETWORK = ["Is the vpn down?", "My vpn is slow", "Reset the vpn login", "vpn login fails"]
PRINTER = ["The printer is jammed", "Printer toner is empty", "Where is the printer toner?", "Printer jammed again"]
FOREIGN = [
    ["Как сбросить пароль?", "Я забыл пароль", "Хочу сбросить пароль"],
    ["Где мой заказ?", "Когда придёт мой заказ?", "Заказ не придёт?"],
    ["如何申请退款", "我想申请退款", "申请退款要多久"],
    ["配送状況を確認したい", "配送状況はどこですか", "配送状況を教えて"],
]


class Thesaurus(Embedder):
    """Knows that some words mean the same. `shared` is a direction in every vector, as hosted models have."""

    name = "thesaurus"
    reads = local.LocalEmbedder(local.DEFAULT).reads

    def __init__(self, shared=0.0):
        self.shared, self.batches = shared, []

    def embed(self, texts):
        self.batches.append(len(texts))
        rows = np.zeros((len(texts), 512), dtype=np.float32)
        for row, text in zip(rows, texts, strict=True):
            for word in topic_words(text):
                row[3 + zlib.crc32(word.encode()) % 509] += 1
                row[1] += 3 * (word in ("vacation", "holiday", "leave"))
                row[2] += 3 * (word in ("salary", "wages", "paycheck"))
        rows = unit(rows)
        rows[:, 0] = self.shared
        return unit(rows)


def sets(texts, embedder):
    return {frozenset(texts[member] for member in found.members) for found in group(texts, embedder)}
