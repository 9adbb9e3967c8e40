"""Compare two methods on a lossy network, on virtual time."""

from grassroots.experiments import Generated, simulate

data = Generated(features=10, rows=300, diversity=0.5)

for method in ("covariance", "atc"):
    outcome = simulate(data, agents=8, components=3, method=method, loss=0.2, seed=1)
    last = outcome.samples[-1]
    print(f"{method}: {last.msd_db:.1f} dB from the truth after {last.bytes_sent:,} bytes")
