# The paper behind each recipe, and where the recipe departs from it. Reports and docs/recipes.md print this as it is.
# After a change, run `python -m floodbook.study.papers`.
ontario:
  cite: Khalid and Khan (2024)
  reference: >-
    Khalid, R. and Khan, U. T. (2024). Flood susceptibility mapping using ANNs: a case study in model generalization
    and accuracy from Ontario, Canada. Geocarto International 39, 2316653. doi:10.1080/10106049.2024.2316653
  departures:
    - paper: Bootstraps and oversamples, then splits 60/20/20, and scores every cell (§2.6, §2.7)
      here: "Splits first: 30% to test, and a fifth of the rest to validate. Scores held-out cells, and spatial folds too"
      why: The paper's order puts copies of a cell on both sides
    - paper: Trains on every cell (§2.6)
      here: Draws up to 500,000 cells; the entropy weights use up to 200,000
      why: Time and memory, on larger areas
    - paper: Measures distance to mapped watercourses (§2.2)
      here: &streams Measures to streams from the DEM (1 km² upslope, by default), unless the study gives mapped rivers
      why: &most Most studies have no mapped network
    - paper: Takes curve numbers from land cover and mapped soils (§2.2)
      here: Takes all land as soil group C, with a note, unless the study gives soil groups
      why: Land cover alone still tells much of the runoff
    - paper: Gives the runoff formula with no lower bound (§2.2)
      here: Effective precipitation is 0 where P ≤ 0.2 S
      why: The printed formula makes runoff from rain that all soaks in
    - paper: Scales the networks' inputs linearly from 0 to 1 (§2.2)
      here: Clips them one span beyond their 2nd and 98th percentiles, and standardises them
      why: Long-tailed factors bunch near 0, and the networks underfit
    - paper: Takes VIF on all cells, and would remove a factor over 10; none was (§2.8, §3.2)
      here: Takes VIF on the balanced training points, and reports a factor over 10 without dropping it
      why: Screening is redone in every split; the AHP matrix is for all six factors
    - paper: Trains the 400-point networks on 240 points, with 80 to validate and 80 to test (§2.6.2)
      here: Trains them on 320, with 80 to validate; a watershed with under 400 training points uses those that it has
      why: They are tested on the same held-out cells as every other model
    - paper: Reports "overall accuracy", averaged over thresholds (§2.7)
      here: Names it threshold-averaged accuracy, over one set of 101 thresholds
      why: It is not plain accuracy, which is given beside it

canada:
  cite: McGrath and Gohl (2022)
  reference: >-
    McGrath, H. and Gohl, P. N. (2022). Accessing the impact of meteorological variables on machine learning flood
    susceptibility mapping. Remote Sensing 14, 1656. doi:10.3390/rs14071656
  departures:
    - &scored
      paper: Scores balanced points from a random split
      here: Scores held-out cells, at natural prevalence where the inventory is an extent, on spatial folds too
      why: Test points beside training points flatter a model. Expect lower scores than the paper's
    - &points
      paper: Gives scores that depend on the share of floods, such as accuracy, at the 50% of its points
      here: From an inventory of points, gives balanced accuracy in its place, and no precision, F1, MSE or RMSE
      why: Points do not tell what share of the area floods
    - paper: Has 10,000 points across five areas, each modelled apart (§2.2, §4.2)
      here: Draws 10,000 in the one area, about five times the paper's average
      why: The paper gives the total. `sampling.points` of 2000 matches its average
    - paper: Measures distance to the mapped river network (§2.1)
      here: *streams
      why: *most
    - paper: Takes impermeable areas as the urban cells of the land cover (§2.1)
      here: Takes the mean of each class's typical sealed share over a 300 m square
      why: Legends differ in their urban classes, and the class itself is a factor already
    - paper: Runs VSURF with hundreds of thousands of trees (§2.3.1)
      here: "Grows under 70,000: 20 forests of 500 to rank, and 10 of 100 for each set. Each factor is cut into 64 bins"
      why: Speed
    - paper: Selects the factors once for each area and group
      here: Selects again in each fold, there with about a tenth of the trees
      why: Choosing factors on all points leaks the test labels
    - paper: Uses VSURF's own bar in step 3
      here: Also asks for a gain of three standard errors
      why: Copies of a factor would otherwise get through by chance, as they still sometimes do
    - paper: Classes a cell by the trees' majority vote (§2.3.2)
      here: &cutoff >-
        Takes accuracy, F1, TSS and the confusion counts at the cut-off with the best CSI (from points, the best TSS)
        on training cells held out of the fit
      why: &vote A vote learned from balanced points calls far too much land flooded where floods are rare
    - paper: Maps a "prediction accuracy" from 0 to 100, with many cells under 50 (§5.2, Fig. 7)
      here: Maps the share of trees with the majority, which cannot fall under 50% and so is another quantity
      why: The paper does not define its map, so this stands in for it
    - paper: Misprints precision, recall and TSS
      here: Uses the standard ones
      why: So that they can be compared with other studies

brisbane:
  cite: Shafapour Tehrany et al. (2019)
  reference: >-
    Shafapour Tehrany, M., Kumar, L. and Shabani, F. (2019). A novel GIS-based ensemble technique for flood
    susceptibility mapping using evidential belief function and support vector machine: Brisbane, Australia.
    PeerJ 7, e7653. doi:10.7717/peerj.7653
  departures:
    - *scored
    - paper: Measures distance to mapped rivers (Table 1)
      here: *streams
      why: *most
    - paper: Classes curvature by its sign, with 98% of cells flat (Table 4)
      here: Takes the third of the area nearest zero as flat
      why: On most DEMs hardly a cell is exactly zero
    - paper: Counts beliefs once, from the training points
      here: Counts them again in each fold
      why: They come from the labels
    - paper: Takes uncertainty as 1 less belief and disbelief
      here: Scales the two down where they pass 1 together
      why: Uncertainty would be negative
    - paper: Lets a class that holds every flood have all of its factor's belief (Table 4)
      here: Where one class holds all floods, or only floods, gives each class one more flood
      why: That class would overrule every other factor
    - paper: Maps the combined belief
      here: Compresses it above 0.99
      why: Float32 could not rank the floodplain otherwise
    - paper: Gives the lone SVM the original factors ("Ensemble modeling")
      here: &clipped Puts SPI on a log scale, clips inputs one span beyond their 2nd and 98th percentiles, and standardises them
      why: &tails A few river cells would otherwise set the scale for all
    - paper: Chooses C, gamma and the polynomial's degree on five random folds, and averages the winners (Table 3)
      here: Uses five spatial folds, and geometric means, with the degree rounded
      why: Random folds favour a machine that remembers places; the parameters act on a log scale
    - paper: Finds C between 10 and 20 for every kernel (Table 3)
      here: >-
        Tries eight candidates, with C and gamma from an eighth to four times a default, so C is at most 2 (linear),
        4 (polynomial), 8 (RBF) or 16 (sigmoid)
      why: Beliefs are centred and rescaled first, so the values cannot be compared with Table 3
    - paper: Takes the jackknife's AUC under the prediction-rate curve ("Validation", Table 5)
      here: Takes the ROC AUC on held-out cells
      why: The area under a rate curve also depends on how much of the area floods

nigeria:
  cite: Ighile et al. (2022)
  reference: >-
    Ighile, E. H., Shirakawa, H. and Tanikawa, H. (2022). Application of GIS and machine learning to predict flood
    areas in Nigeria. Sustainability 14, 5039. doi:10.3390/su14095039
  departures:
    - *scored
    - *points
    - paper: Names no flow routing
      here: Uses multiple directions
      why: Inferred from the paper's use of SAGA
    - paper: Measures distance to mapped water
      here: *streams
      why: *most
    - paper: Treats the codes of soil and land cover as amounts, in Pearson's r and VIF too (Table 5)
      here: Treats them as classes, judged by Cramér's V and by a VIF of all their classes together
      why: Codes are names
    - paper: Takes SPI as area × tan slope (§2.2.2, eq. 2)
      here: *clipped
      why: *tails
    - paper: Trains the network on all 1,071 training points, and names no optimiser or stopping rule (§2.7, §2.8, Table 3)
      here: Uses Adam in batches of 64, holds a fifth of the points back, and stops after 15 epochs without a gain on them
      why: Some rule is needed, and a network of this size would learn the points by heart
    - paper: Names no starting weights
      here: Scales them for logistic units
      why: Eight such layers do not learn from the usual start

vietnam:
  cite: Saber et al. (2023)
  reference: >-
    Saber, M. et al. (2023). Enhancing flood risk assessment through integration of ensemble learning approaches and
    physical-based hydrological modeling. Geomatics, Natural Hazards and Risk 14, 2203798.
    doi:10.1080/19475705.2023.2203798
  departures:
    - *scored
    - *points
    - paper: Removes all factors with a VIF over 5 at once, before the gain ratio and correlation (§4.1)
      here: Keeps that order, but removes one at a time, never the most informative, and does so again in each fold
      why: Both of a pair are over the limit. At once, the paper lost elevation and height above the river together
    - paper: Takes Spearman's correlation of all 15 factors, class codes included (Table 1)
      here: Judges pairs with a class factor or aspect by Cramér's V, against the same 0.7
      why: Codes are names, and aspect is an angle
    - paper: Cuts curvature into three forms and SPI into five classes (§3.1.2)
      here: Leaves both continuous
      why: Trees find their own cuts
    - paper: Searches a full grid (Table 2)
      here: Tries a few points of the same ranges, on inner spatial folds
      why: A full grid takes hours, and tuning rarely moves the spatial score
    - paper: Tries learning rates of 0.01 to 0.1 (Table 2)
      here: >-
        Judges each candidate by a stand-in of 40 trees, with the rate multiplied by 3.75 (LightGBM) or 5 (CatBoost),
        so the chosen rate is not itself tried in the search
      why: Speed. Fewer, longer steps learn about as much
    - paper: Prints CatBoost depths of 2 to 40, and L2 from 1e-21 to 1e-8 (Table 2)
      here: Tries depths of 2 to 10, and L2 from 0.001 to 30
      why: The printed ranges are unusable
    - paper: Searches forests of 100 to 2,000 trees (Table 2)
      here: Takes the fewest hundreds of trees that steady the score
      why: More trees never score worse, so a search would only time them
    - paper: Classes a cell by the trees' majority vote (§3.3.1)
      here: *cutoff
      why: *vote
    - paper: Misprints F1 (eq. 9)
      here: Uses the standard one
      why: So that it can be compared with other studies
    - paper: Maps five classes, the lowest named "no flood", and gives no rule for the breaks (§4.3)
      here: Uses natural breaks, which set the class areas that are compared with the simulation
      why: A guess. `classes.method` changes it
    - paper: Compares the maps with the RRI model (§3.4)
      here: Compares them with Floodbook's own simulation
      why: RRI's code is not open; a depth raster from it can be compared instead
    - paper: Calibrates and validates that model on the typhoon of 2020 first (§3.4)
      here: Runs it uncalibrated, under a uniform 6-hour storm of `storm_mm`, or else 100 mm
      why: Calibration needs your own event. Set `inundation.calibration` before trusting the comparison
