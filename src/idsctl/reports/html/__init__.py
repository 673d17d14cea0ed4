"""The report as one page, which needs no other file and no network.

- `charts`: charts of flows, verdicts, searches and training, as SVG (`Chart`, `chart`).
- `page`: the page, filled from `page.html`, `page.css` and `page.js` (`render`).
- `subnet_map`: the map of subnets and controllers (`site_map`).
"""
