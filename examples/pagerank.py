"""Rank the pages of a made-up web, which is generated on the nodes and never leaves them."""

import numpy as np

import madlinq as ml

web = ml.graph.rmat(12, seed=1).persist()
ranks, links_in = ml.compute(ml.graph.pagerank(web), web.sum(axis=0))
print(f"{len(web):,} pages, {links_in.sum():,.0f} links\n\n page     rank  links in")
for page in np.argsort(-ranks)[:5]:
    print(f"{page:5}  {ranks[page]:.5f}  {links_in[page]:8.0f}")

# A reader who always starts again from one page sees another order.
home = 1000
ranks, clicks = ml.compute(
    ml.graph.pagerank(web, personalization={home: 1}), ml.graph.bfs(web, home)
)
print(f"\nSeen from page {home}\n\n page     rank  clicks")
for page in np.argsort(-ranks)[:5]:
    print(f"{page:5}  {ranks[page]:.5f}  {clicks[page]:6}")
