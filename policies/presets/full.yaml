# Cuts nothing. Sessions and snapshots still work, so this is the baseline to compare others with.
window: false
