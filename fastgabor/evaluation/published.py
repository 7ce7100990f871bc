"""The tables of both papers, as printed. Rates are rank-1, in per cent."""

FERET_PROBES = ("fb", "fc", "dup1", "dup2")

PATTERN_NAMES = {
    "lgbp_mag": "LGBP_Mag",
    "lgbp_pha": "LGBP_Pha",
    "re_lgpp": "Re_LGPP",
    "im_lgpp": "Im_LGPP",
    "lgxp": "LGXP",
}

#: Randive and Gonde 2012: (table, patterns, matcher, fusion, rates on FERET_PROBES).
PATTERNS = (
    (1, ("lgbp_mag",), "intersection", "score", (96, 96, 74, 70)),
    (1, ("lgbp_pha",), "intersection", "score", (97, 97, 80, 79)),
    (1, ("re_lgpp",), "intersection", "score", (98, 99, 80, 78)),
    (1, ("im_lgpp",), "intersection", "score", (98, 99, 76, 73)),
    (1, ("lgxp",), "intersection", "score", (98, 100, 82, 83)),
    (2, ("lgbp_mag",), "bfld", "score", (99, 99, 91, 91)),
    (2, ("lgbp_pha",), "bfld", "score", (99, 99, 88, 86)),
    (2, ("re_lgpp",), "bfld", "score", (99, 100, 91, 87)),
    (2, ("im_lgpp",), "bfld", "score", (99, 100, 90, 88)),
    (2, ("lgxp",), "bfld", "score", (99, 100, 92, 91)),
    (3, ("lgbp_mag", "lgbp_pha"), "bfld", "score", (99, 99, 92, 92)),
    (3, ("re_lgpp", "im_lgpp"), "bfld", "score", (99, 100, 92, 89)),
    (3, ("lgbp_mag", "re_lgpp"), "bfld", "score", (99, 99, 93, 91)),
    # The paper labels the next two rows alike. We take the first to be feature fusion.
    (3, ("lgbp_mag", "lgxp"), "bfld", "feature", (99, 99, 93, 92)),
    (3, ("lgbp_mag", "lgxp"), "bfld", "score", (99, 99, 94, 93)),
)

WAVELETS = ("haar", "sym4", "sym8", "db4", "db6", "coif2", "coif4")
SOURCE_NAMES = {"gabor": "Gabor + wavelet", "pixels": "Wavelet only", "averaged": "Averaged Gabor"}

#: Thangairulappan and Jeyasingh 2012, tables 1 to 4, for each of WAVELETS. Epochs and seconds
#: are of Gabor + wavelet.
DCV: dict[str, dict[str, tuple[float, ...]]] = {
    "orl": {
        "gabor": (98.7, 97.0, 96.67, 97.33, 96.33, 97.0, 96.37),
        "pixels": (97.3, 96.7, 95.0, 96.0, 95.4, 96.17, 95.0),
        "averaged": (96.33, 96, 96, 94.33, 94.0, 96.0, 96.33),
        "epochs": (324, 363, 352, 339, 361, 337, 348),
        "seconds": (9.28, 9.6, 10.12, 9.79, 10.38, 10.48, 11.97),
    },
    "jaffe": {
        "gabor": (98.88, 98.7, 96.7, 98, 97.33, 98, 97.7),
        "pixels": (97.3, 97, 95.7, 96.7, 96.4, 96, 95.3),
        "averaged": (90.33, 90, 90, 89.33, 88, 88.4, 89.1),
        "epochs": (380, 344, 334, 349, 353, 359, 339),
        "seconds": (19.44, 18.22, 18.01, 18.54, 19.02, 19.31, 18.52),
    },
    "essex": {
        "gabor": (98.33, 98.4, 96.7, 98.33, 97, 98.11, 97.33),
        "pixels": (96.8, 95, 95.4, 95.33, 94.0, 95.0, 94.67),
        "averaged": (91.33, 91, 89, 92, 90.37, 92, 92.7),
        "epochs": (380, 324, 311, 349, 353, 364, 337),
        "seconds": (19.44, 18.22, 18.01, 18.54, 19.02, 19.31, 18.5),
    },
}

#: Its table 5: other authors' methods, which it quotes and does not run.
QUOTED = {
    "orl": {
        "Eigenfaces": 89.5,
        "Direct LDA": 90.8,
        "Eigenfaces + NN": 91.2,
        "Wavelet face + NN": 93.5,
        "SOM + CN": 96.5,
        "HMM": 97,
    },
    "jaffe": {
        "LDA + SVM": 91.27,
        "MLA + NN": 91.14,
        "SVM": 91.6,
        "Adaboost": 92.4,
        "PCA + SVM": 93.43,
        "MLA + NM": 97,
    },
    "essex": {
        "Wavelet + HMM": 84.2,
        "DWT + PCA": 86.1,
        "PZM": 88.02,
        "Gabor + SHMM": 88.7,
        "DM": 91.72,
        "Fisherfaces": 92.62,
    },
}
