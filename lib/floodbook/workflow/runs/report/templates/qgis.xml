{# The parts of QGIS's files. #}
{% macro pipe(legend, opacity=1, bare=()) %}
<pipe>
{% if legend.classes %}
  <rasterrenderer type="paletted" band="1" opacity="{{ opacity }}" alphaBand="-1">
    <colorPalette>
    {% for value, colour, label in legend.entries if value not in bare %}
      <paletteEntry value="{{ value }}" color="{{ colour }}" alpha="255" label="{{ label }}"/>
    {% endfor %}
    </colorPalette>
  </rasterrenderer>
{% else %}
  {% set low, high = legend.entries[0].value, legend.entries[:-1] | map(attribute="value") | max | default(1) %}
  <rasterrenderer type="singlebandpseudocolor" band="1" opacity="{{ opacity }}" alphaBand="-1" classificationMin="{{ [low, high] | min }}" classificationMax="{{ high }}">
    <rastershader><colorrampshader colorRampType="DISCRETE" classificationMode="2" clip="0">
    {% for value, colour, label in legend.entries %}
      <item value="{{ value }}" color="{{ colour or '#ffffff' }}" alpha="{{ 255 if colour else 0 }}" label="{{ label }}{{ ' ' ~ legend.unit if legend.unit and label[-1].isdigit() }}"/>
    {% endfor %}
    </colorrampshader></rastershader>
  </rasterrenderer>
{% endif %}
</pipe>
{% endmacro %}

{% macro system(crs) %}
<spatialrefsys><wkt>{{ crs.wkt }}</wkt><authid>{{ crs.id }}</authid><description>{{ crs.name }}</description><geographicflag>false</geographicflag></spatialrefsys>
{% endmacro %}

{% macro options(values) %}
<Option type="Map">{% for name, value in values.items() %}<Option type="QString" name="{{ name }}" value="{{ value }}"/>{% endfor %}</Option>
{% endmacro %}

{% macro shape(kind, colour, width, dashes) %}
<renderer-v2 type="singleSymbol"><symbols><symbol type="{{ 'marker' if kind == 'site' else 'line' }}" name="0" alpha="1">
{% if kind == "site" %}
  <layer class="SimpleMarker" enabled="1">{{ options({"name": "circle", "color": colour, "outline_color": "#000000", "size": 2.4, "size_unit": "MM"}) }}</layer>
{% else %}
  <layer class="SimpleLine" enabled="1">{{ options({"line_color": colour, "line_width": 1.3 * width, "line_width_unit": "Point", "line_style": "dash" if dashes else "solid"}) }}</layer>
{% endif %}
</symbol></symbols></renderer-v2>
{% if kind != "main river" %}
<labeling type="simple"><settings>
  <text-style fieldName="name" isExpression="0" allowHtml="0" fontSize="9" fontSizeUnit="Point" textOpacity="1" textColor="{{ '#000000' if kind == 'site' else colour }}">
    <text-buffer bufferDraw="1" bufferSize="0.8" bufferSizeUnits="MM" bufferColor="#ffffff" bufferOpacity="1"/>
  </text-style>
  <text-format/>
  <placement placement="{{ 0 if kind == 'site' else 2 }}" placementFlags="10" dist="1" distUnits="MM" priority="{{ 9 if kind == 'site' else 5 }}"/>
  <rendering drawLabels="1" mergeLines="1" obstacle="0"/>
</settings></labeling>
{% endif %}
{% endmacro %}
