"""The local Gaussian model where each microphone has an owner, on one frame at a time.

Microphone k hears ``y_k = s_k + Σ_j h_kj * s_j + e_k + n_k``. The owner's *voice* s_k has variance v_k. Each other
voice arrives through a *path* h over the last frames. What no path predicts, as heads move, is the *spill* e_k, of
variance ``Σ_j ρ_kj |s_j|²``. The rest, n_k, is the room *tone*. Once the paths' prediction is subtracted, the
covariance is diagonal, so the Wiener filter is one gain for each microphone.
"""
