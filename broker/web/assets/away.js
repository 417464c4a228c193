// Knows since when the owner was last away, for the board's summary.

/** A shorter pause is no absence. */
const AWAY_MS = 30 * 60_000;

/** In milliseconds since 1970. Empty until they have been away once. */
export function awaySince() {
  const active = localStorage.getItem("active");
  return (active && Date.now() - Number(active) > AWAY_MS ? active : localStorage.getItem("away")) ?? "";
}

for (const type of ["pointerdown", "keydown", "wheel"]) {
  const noteActivity = () => {
    if (Date.now() - Number(localStorage.getItem("active")) < 10_000) return;
    localStorage.setItem("away", awaySince());
    localStorage.setItem("active", String(Date.now()));
  };
  document.addEventListener(type, noteActivity, { passive: true });
}
