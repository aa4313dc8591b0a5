# For tool loops: most of the budget goes to the newest steps. The default for requests that declare tools.
extends: hybrid
budget: 64000
window: {low_water: 20%}
tool_results: {share: 25%}
retrieval: {share: 15%}
