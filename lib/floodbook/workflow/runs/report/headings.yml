# The headings of tables' columns, where a name with spaces for its underscores would not do. `_sd` is added by rule.
annual_probability: chance in any year
area_km2: area (km²)
auc: AUC
average_precision: average precision
best_fold: best fold's AUC
brier: Brier score
csi: CSI
cover: share with a value
cutoff: cut-off
f1: F1
final_vif: final VIF
freeboard: freeboard (m)
freeboard_error: its error (m)
kge: KGE
mae: MAE
mcc: MCC
mse: MSE
nse: NSE
p_adjusted: adjusted p
p_value: p
percent: share of the supply (%)
percentile_1: 1st percentile
percentile_99: 99th percentile
population: people
prd: decrease in AUC (%)
predicted_depth: depth (m)
random_auc: random split's AUC
recorded_depth: depth (m)
rmse: RMSE
road_km: road (km)
tss: TSS
vif: VIF
volume_m3: volume (m³)
worst_fold: worst fold's AUC
years: return period (years)
