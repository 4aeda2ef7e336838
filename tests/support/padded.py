"""Batches of one case's factor at several lengths, and the padded arrays that hold them."""

import numpy as np

SPARE = 2  # The padded arrays have this many more positions than the case.


class PaddedBatch:
    """Items of several lengths, and then one that is all padding. Lists of items leave that last one out."""

    def __init__(self, case, rng, gaps):
        self.case = case
        self.masks = [self._mask(rng, side, gaps) for side in range(case.padding.sides)]
        everything = [np.arange(mask.shape[1]) for mask in self.masks]
        self.shapes = self._shapes(case.padding.place(*everything))
        self.places = [case.padding.place(*map(np.flatnonzero, rows)) for rows in zip(*self.masks, strict=True)][:-1]

    def _mask(self, rng, side, gaps):
        n = self.case.parts[0].shape[1 + side]
        lengths = [n, n]
        if self.case.padding.any_length:
            # The columns take other lengths than the rows, so that either side can be the shorter one.
            lengths = [n, n + SPARE, 2, 1, 1] if side == 0 else [n, 2, n + SPARE, 1, 2]
        mask = np.arange(n + SPARE) < np.array([*lengths, 0])[:, None]
        if gaps:
            mask = rng.permuted(mask, axis=1)
            mask[0] = ~np.isin(np.arange(n + SPARE), [0, 2])
        return mask

    def _shapes(self, places):
        return [
            (*map(len, place), *part.shape[1 + len(place) :])
            for place, part in zip(places, self.case.parts, strict=True)
        ]

    def draw(self, rng):
        """For each item, random scores and extra scores of its own size."""
        return [[rng.normal(size=shape) for shape in self._shapes(places)] for places in self.places]

    def pad_one(self, arrays, which=0, fill=0):
        """Stacks one array of each item: the scores, or the extra scores with the index `which`."""
        padded = np.full((len(self.masks[0]), *self.shapes[which]), fill, float)
        for item, (array, places) in enumerate(zip(arrays, self.places, strict=True)):
            padded[item][np.ix_(*places[which])] = array
        return padded

    def pad(self, items, fill):
        return [self.pad_one(arrays, which, fill) for which, arrays in enumerate(zip(*items, strict=True))]

    def marked_by(self, keyword, convert=np.asarray):
        """The factor's `lengths=` or `mask=`, as a dict."""
        sides = tuple(convert(mask if keyword == "mask" else mask.sum(1)) for mask in self.masks)
        return {keyword: sides if len(sides) > 1 else sides[0]}
