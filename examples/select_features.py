"""Find the measurements that tell three wine cultivars apart."""

from sklearn.datasets import load_wine

import sdsel

wine = load_wine()
selector = sdsel.ForwardSelector(random_state=0).fit(wine.data, wine.target)
print(selector.summary())
print(*selector.get_feature_names_out(wine.feature_names), sep=", ")
