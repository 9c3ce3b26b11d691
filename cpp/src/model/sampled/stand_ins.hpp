#pragma once

#include "model/stages/trees.hpp"

namespace nearshap::model {

// Gives each of the excerpt's splits on a derived column a stand-in: the split on a plain column of
// the same players that agrees with it on the most references. These are the surrogate splits of
// Breiman, Friedman, Olshen and Stone (1984), section 5.3. The trees read these `columns`.
void find_stand_ins(const Ensemble& ensemble, IndexSpan columns, const Background& background,
                    EnsembleSum::Excerpt& excerpt);

}  // namespace nearshap::model
