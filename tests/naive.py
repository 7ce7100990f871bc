"""Slow, obvious twins of the fast kernels, in float64. Nothing here imports fastgabor."""

import numpy as np
from scipy import linalg, signal

RINGS = {
    4: [(0, 1), (-1, 0), (0, -1), (1, 0)],
    8: [(0, 1), (-1, 1), (-1, 0), (-1, -1), (0, -1), (1, -1), (1, 0), (1, 1)],
}


def gabor_kernel(frequency, theta, window, sigma=2 * np.pi, aspect=1.0, dc="sampled"):
    k = 2 * np.pi * frequency
    span = np.arange(-(window // 2), (window - 1) // 2 + 1)
    x, y = np.meshgrid(span, span)
    along = x * np.cos(theta) + y * np.sin(theta)
    across = -x * np.sin(theta) + y * np.cos(theta)
    scale = (k / sigma) ** 2
    envelope = aspect * scale * np.exp(-scale * (along**2 + aspect**2 * across**2) / 2)
    wave = np.exp(1j * k * along)
    terms = {"sampled": np.average(wave, weights=envelope), "analytic": np.exp(-(sigma**2) / 2)}
    return envelope * (wave - terms.get(dc, 0))


def convolve(image, kernels, border="symmetric", method="direct"):
    responses = []
    for kernel in kernels:
        margins = [((side - 1) // 2, side // 2) for side in kernel.shape]
        padded = np.pad(np.asarray(image, np.float64), margins, border)
        responses.append(signal.convolve(padded, kernel, "valid", method))
    return np.array(responses)


def shifted(maps, dy, dx):
    height, width = maps.shape[-2:]
    rows, columns = np.arange(height) + dy, np.arange(width) + dx
    return maps[..., rows.clip(0, height - 1), :][..., columns.clip(0, width - 1)]


def codes(neighbours, centres, count, holds):
    bits = [holds(shifted(neighbours, dy, dx), centres) for dy, dx in RINGS[count]]
    return sum(bit.astype(np.uint8) << place for place, bit in enumerate(bits))


def lbp(maps, count):
    return codes(maps, maps, count, np.greater_equal)


def lxp(levels, count):
    return codes(levels, levels, count, np.not_equal)


def quantize(responses, ranges):
    if ranges == 4:
        left, below = responses.real < 0, responses.imag < 0
        return np.select([below & left, below, left], [2, 3, 1], 0)
    phase = np.angle(responses.astype(np.complex128)) % (2 * np.pi)
    return np.floor(ranges * phase / (2 * np.pi)).astype(int).clip(0, ranges - 1)


def histograms(maps, grid, bins):
    height, width = maps.shape[-2:]
    out = np.zeros((*maps.shape[:-2], *grid, bins), np.int64)
    y, x = np.indices((height, width))
    for index in np.ndindex(maps.shape[:-2]):
        np.add.at(
            out[index], (y * grid[0] // height, x * grid[1] // width, maps[index].astype(int)), 1
        )
    return out


def pattern_maps(image, kernels, patterns, count=4, ranges=4):
    image = np.asarray(image, np.float64)
    norms = np.array([np.abs(kernel).sum() for kernel in kernels])
    if max(abs(kernel.sum()) for kernel in kernels) < 1e-12:
        tol, image = np.ptp(image), image - (image.min() + image.max()) / 2
    else:
        tol = np.abs(image).max()
    tol = 1e-6 * tol * norms[:, None, None]
    raw = convolve(image, kernels, method="fft")
    real, imag = (np.where(np.abs(part) <= tol, 0.0, part) for part in (raw.real, raw.imag))
    size, phase = np.hypot(real, imag), np.arctan2(imag, real) % (2 * np.pi)
    slack = np.divide(tol, size, out=np.zeros_like(size), where=size > 0)
    recipes = {
        "lgbp_mag": lambda: codes(size, size - tol, count, np.greater_equal),
        "lgbp_pha": lambda: codes(phase + slack, phase - slack, count, np.greater_equal),
        "re_lgpp": lambda: lxp(real < 0, count),
        "im_lgpp": lambda: lxp(imag < 0, count),
        "lgxp": lambda: lxp(quantize(real + 1j * imag, ranges), count),
    }
    return np.array([recipes[name]() for name in patterns])


def descriptor(maps, grid=(8, 8), bins=16):
    return np.moveaxis(histograms(maps, grid, bins), 1, 3)


def cell_moments(image, kernels, grid, mask=True):
    """The mean and deviation of each filter's magnitude, as (rows, cols, filters, 2)."""
    sizes, (y, x) = np.abs(convolve(image, kernels, method="fft")), np.indices(image.shape)
    out = np.zeros((*grid, len(kernels), 2))
    for row, column in np.ndindex(grid):
        inside = (y * grid[0] // len(image) == row) & (x * grid[1] // image.shape[1] == column)
        if (inside & mask).any():
            cell = sizes[:, inside & mask]
            out[row, column] = np.transpose([cell.mean(axis=1), cell.std(axis=1)])
    return out


def moved_share(first, second):
    """The share of one descriptor's counts that lie in other bins in the second."""
    return np.abs(first.astype(np.int64) - second).sum() / 2 / first.sum()


def intersection(a, b):
    wide = np.float64 if "f" in (a.dtype.kind, b.dtype.kind) else np.int64
    sums = [np.minimum(x, y).sum(dtype=wide) for x in a for y in b]
    return np.array(sums).reshape(len(a), len(b))


def tolerant_score(probe_maps, gallery_counts):
    """The default descriptor's tolerant intersection, without the mirror."""
    weights = np.repeat([3, 3, 3, 2, 1], 8)[:, None]

    def per_block(counts):
        return (counts * weights).sum(axis=(0, 3, 4)).reshape(4, 2, 4, 2).sum(axis=(1, 3))

    shares = [
        per_block(np.minimum(descriptor(shifted(probe_maps, dy, dx)), gallery_counts))
        / per_block(gallery_counts)
        for dy in (-4, 0, 4)
        for dx in (-8, -4, 0, 4, 8)
    ]
    return np.sort(np.max(shares, axis=0).ravel())[-14:].mean()


def unshifted_score(a, b):
    """The same between two default templates, which cannot be shifted."""
    weights = np.repeat([3, 3, 3, 2, 1], 8)[:, None]
    common, whole = (
        (counts * weights).sum(axis=(0, 3, 4)).reshape(4, 2, 4, 2).sum(axis=(1, 3))
        for counts in (np.minimum(a, b), b)
    )
    return np.sort((common / whole).ravel())[-14:].mean()


def normalized(scores, table, labels):
    """Scores (probes, gallery) less what the cohort, here the whole gallery, predicts of them."""
    people = len(set(labels))
    if people == 1:
        return scores
    others = [table[labels != label, row] for row, label in enumerate(labels)]
    others = [np.minimum(some, np.median(some) + 0.04) for some in others]
    bias = np.array([some.mean() for some in others])
    bias -= np.median(bias)
    profiles = np.zeros(table.shape)
    for row, label in enumerate(labels):
        rest = others[row] - bias[labels != label]
        profiles[row, labels != label] = rest - rest.mean()

    def slope(y, x, prior, weight, most):
        x = x - x.mean()
        return np.clip((x @ y + prior * weight) / (x @ x + weight), 0, most)

    found = []
    for row in scores:
        rest = np.clip(row - np.median(row), -0.03, 0.03)
        rest -= rest.mean()
        first = slope(rest, bias, 0.6, 1e-4, 1)
        rest -= first * (bias - bias.mean())
        shared = first * bias + slope(rest, profiles @ rest, 2, 1e-5, 8) * profiles @ rest
        found.append(1 - (1 - row) * np.exp(shared * (people - 1) / (people + 1) / 0.35))
    return np.array(found)


def sketch(counts, blocks, n_orientations):
    """The root of each block's counts for some of the filters, from 0 to 255, before rounding."""
    patterns, rows, columns, filters, bins = counts.shape
    scales = np.arange(filters) // n_orientations
    kept = [at for at in range(filters) if scales[at] and (at + scales[at]) % 4 != 1]
    pooled = np.zeros((patterns, *blocks, filters, bins))
    for y, x in np.ndindex(rows, columns):
        pooled[:, y * blocks[0] // rows, x * blocks[1] // columns] += counts[:, y, x]
    largest_area = pooled.sum(axis=-1).max()
    pooled = pooled[..., kept, :] if len(kept) > filters / 2 else pooled
    return 255 * np.sqrt(pooled / largest_area).ravel()


def flipped(counts, axis):
    """The counts of an image that is flipped along `axis`, for filters at 8 orientations."""
    ring, out = RINGS[counts.shape[-1].bit_length() - 1], np.empty_like(counts)
    bits = [ring.index((-dy, dx) if axis == 0 else (dy, -dx)) for dy, dx in ring]
    partners = [scale * 8 + -turn % 8 for scale, turn in np.ndindex(counts.shape[3] // 8, 8)]
    for code in range(counts.shape[-1]):
        moved = sum(1 << to for bit, to in enumerate(bits) if code >> bit & 1)
        out[..., moved] = np.flip(counts[..., code], 1 + axis)[..., partners]
    return out


def fisher_directions(samples, labels, regularization):
    """The generalised eigenvectors of the dense scatter matrices, strongest first."""
    centred = samples - samples.mean(axis=0)
    means = np.array([centred[labels == label].mean(axis=0) for label in labels])
    within, between = (centred - means).T @ (centred - means), means.T @ means
    ridge = regularization * np.trace(within) / np.linalg.matrix_rank(centred)
    _, vectors = linalg.eigh(between, within + ridge * np.eye(len(within)))
    return vectors[:, ::-1][:, : len(set(labels)) - 1]


def segment_distances(a, b, segments):
    gaps = np.abs(a[:, None].astype(np.int64) - b.astype(np.int64))
    out = np.zeros((segments[:, 3].max() + 1, len(a), len(b)), np.int64)
    for start, length, weight, plane in segments:
        out[plane] += weight * gaps[..., start : start + length].sum(axis=2)
    return out


def gray(colour, opaque=None, white=None):
    """Of RGB (..., channels). With `opaque`, a fourth channel is the opacity on `white`."""
    colour = colour.astype(np.float64)
    luma = colour[..., :3] @ [0.299, 0.587, 0.114]
    if opaque is None:
        return luma
    opacity = colour[..., 3] / opaque
    return luma * opacity + white * (1 - opacity)


def values(responses, output):
    """What `gabor_filter` gives of complex responses, for the outputs that are real numbers."""
    forms = {"magnitude": np.abs, "real": np.real, "imag": np.imag}
    return np.abs(responses.real) if output == "absolute" else forms[output](responses)


def coherence(values, angles):
    sizes = np.abs(values)
    resultant = np.abs(np.tensordot(np.exp(2j * angles), sizes, 1))
    return np.divide(resultant, sizes.sum(0), out=np.zeros_like(resultant), where=sizes.any(0))


def windows(describe, maps, size, step, grid=(1, 1)):
    """(rows, columns, features), from `describe(values)` of each cell's maps (maps, pixels)."""
    views = np.lib.stride_tricks.sliding_window_view(maps, size, (-2, -1))
    views = views[:, :: step[0], :: step[1]]
    y, x = np.indices(size)
    cells = y * grid[0] // size[0] * grid[1] + x * grid[1] // size[1]

    def features(window):
        return np.ravel([describe(window[:, cells == at]) for at in range(grid[0] * grid[1])])

    rows, columns = views.shape[1:3]
    return np.array([[features(views[:, i, j]) for j in range(columns)] for i in range(rows)])
