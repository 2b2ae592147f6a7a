"""One map to drag, zoom and question, on Leaflet: in a page that works offline, or as a widget."""
