"""Everything that runs a language model: loading, packing, scoring, sampling and DPO."""
