"""The layers in pyproject.toml order the packages. This orders the modules inside them."""

from graphlib import TopologicalSorter

import grimp


def test_no_modules_import_each_other_even_inside_functions():
    graph = grimp.build_graph("simstudy", cache_dir=None)
    imports = {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}
    assert "simstudy.engine.cluster" in imports["simstudy.engine.pools"]  # inside a function
    TopologicalSorter(imports).prepare()  # its error lists the cycle
