<!DOCTYPE qgis>
<qgis version="3.22.0" styleCategories="Symbology">
{{ macros.pipe(legend) }}
</qgis>
