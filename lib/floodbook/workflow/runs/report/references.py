"""The works that a report cites."""

import re

WORKS = {
    "horn": "Horn, B. K. P. (1981). Hill shading and the reflectance map. Proceedings of the IEEE 69, 14–47.",
    "zevenbergen": "Zevenbergen, L. W. and Thorne, C. R. (1987). Quantitative analysis of land surface topography. "
    "Earth Surface Processes and Landforms 12, 47–56.",
    "roberts": "Roberts, D. R. et al. (2017). Cross-validation strategies for data with temporal, spatial, "
    "hierarchical, or phylogenetic structure. Ecography 40, 913–929.",
    "cohen": "Cohen, J. (1960). A coefficient of agreement for nominal scales. Educational and Psychological "
    "Measurement 20, 37–46.",
    "matthews": "Matthews, B. W. (1975). Comparison of the predicted and observed secondary structure of T4 phage "
    "lysozyme. Biochimica et Biophysica Acta 405, 442–451.",
    "genuer": "Genuer, R., Poggi, J.-M. and Tuleau-Malot, C. (2015). VSURF: an R package for variable selection using "
    "random forests. The R Journal 7(2), 19–33.",
    "korn": "Korn, E. L. and Graubard, B. I. (1998). Confidence intervals for proportions with small expected number "
    "of positive counts estimated from survey data. Survey Methodology 24, 193–201.",
    "hirzel": "Hirzel, A. H. et al. (2006). Evaluating the ability of habitat suitability models to predict species "
    "presences. Ecological Modelling 199, 142–152.",
    "meyer": "Meyer, H. and Pebesma, E. (2021). Predicting into unknown space? Estimating the area of applicability "
    "of spatial prediction models. Methods in Ecology and Evolution 12, 1620–1633.",
    "bates": "Bates, P. D., Horritt, M. S. and Fewtrell, T. J. (2010). A simple inertial formulation of the shallow "
    "water equations for efficient two-dimensional flood inundation modelling. Journal of Hydrology 387, 33–45.",
}


def cite(cited: set[str], work: str) -> str:
    """Add a work, given by its key or in full, to those `cited`, and return its authors' surnames and its year.

    >>> cite(set(), "genuer")
    'Genuer, Poggi and Tuleau-Malot (2015)'
    """
    cited.add(reference := WORKS.get(work, work))
    authors, bracket, _ = reference.partition(")")
    return re.sub(r",(?:[ -]\w\.)+", "", authors) + bracket
