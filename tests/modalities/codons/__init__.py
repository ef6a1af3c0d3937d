"""A toy modality that the product knows nothing of: a gene, whose players are its codons."""

import re
from typing import Literal

import numpy as np

from whyserve.core.batch import Batch, text_code
from whyserve.core.columns import Column
from whyserve.core.schema import Players, Schema
from whyserve.modalities.base import Modality, RegistrationData
from whyserve.modalities.faults import RowFaults
from whyserve.modalities.masker import Masker
from whyserve.modalities.parts import Parts
from whyserve.modalities.table.gradients import ColumnView
from whyserve.model.method import Options

SCHEMA = Schema((Column("gene", "text", "object", (), open_ended=True),))


class Gene(str):
    pass


class CodonOptions(Options):
    absent: Literal["NNN", "---"] = "NNN"


class GeneParts(Parts):
    def __init__(self, context, row, absent):
        self.codons, self.absent = re.findall("...", context.texts[row[0]]), absent
        super().__init__(context, row, np.zeros(len(self.codons), int))

    def predict(self, present, whole):
        genes = ["".join(each) for each in np.where(present, self.codons, self.absent)]
        context, rows = self.context.unpack(batch_of(genes))
        return context.model.score_rows(rows, context.units)

    def notes(self, values, stderr):
        parts = [
            {"text": codon, "start": 3 * at, "end": 3 * at + 3}
            | {"attribution": values[at].item(), "stderr": stderr[at].item()}
            for at, codon in enumerate(self.codons)
        ]
        return {"parts": [parts]}

    def values_in(self, attributions):
        return np.array([part["attribution"] for part in attributions[0]["parts"]])


class CodonMasker(Masker):
    options, has_parts = CodonOptions, True

    def mask(self, context, row):
        return GeneParts(context, row, self.chosen.absent)


class Codons(Modality):
    name, masker, gradient_view = "codons", CodonMasker, ColumnView

    @classmethod
    def claims(cls, schema):
        return schema == SCHEMA

    @classmethod
    def read_data(cls, data, labels, spec):
        if not (isinstance(data, list) and isinstance(data[0], Gene)):
            return None
        return RegistrationData(SCHEMA, cls(SCHEMA).parse(data, RowFaults(["data"])), labels)

    def read(self, data, faults):
        genes = [str(each["gene"] if isinstance(each, dict) else each) for each in data]
        for at, gene in enumerate(genes):
            if not re.fullmatch("([ACGT]{3})+", gene):
                faults.add(at, "expected whole codons")
        return batch_of(genes)

    def show(self, batch):
        return [{"gene": batch.texts[code]} for code in batch.values[:, 0]]

    def players(self, groups):
        return Players(("gene",), np.zeros(1, int))


def batch_of(genes):
    codes = [text_code(gene) for gene in genes]
    return Batch(np.array(codes, float)[:, None], dict(zip(codes, genes, strict=True)))
