"""Write ``churn.csv``, the table of made-up customers that the manual uses.

Whether one leaves depends on contract, tenure, monthly_fee and support_calls alone.
"""

from pathlib import Path

import numpy as np
import pandas as pd

random, n = np.random.default_rng(0), 1500
table = pd.DataFrame(
    {
        "region": random.choice(["north", "south", "east", "west"], n),
        "age": random.integers(18, 80, n),
        "contract": random.choice(["monthly", "yearly", "two years"], n),
        "payment": random.choice(["card", "transfer", "cheque"], n),
        "paperless": random.random(n) < 0.6,
        "tenure": random.integers(1, 73, n),
        "monthly_fee": random.uniform(20, 110, n).round(2),
        "income": random.lognormal(10.5, 0.5, n).round(-2),
        "support_calls": random.poisson(1.5, n),
    }
)
log_odds = (
    table["contract"].map({"monthly": 1.0, "yearly": -2.5, "two years": -4.5})
    - 0.09 * table["tenure"]
    + 0.04 * table["monthly_fee"]
    + 0.7 * table["support_calls"]
)
table["churn"] = np.where(log_odds > random.logistic(size=n), "yes", "no")
for column, share in ("income", 0.12), ("payment", 0.03), ("monthly_fee", 0.02):
    table.loc[random.random(n) < share, column] = np.nan
table.to_csv(Path(__file__).with_name("churn.csv"), index=False)
