"""The parts of the robustness study that need more than a fit."""
