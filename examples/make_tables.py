"""Writes the made-up tables of the tutorial and the recipes. It needs pandas and XlsxWriter."""

from pathlib import Path

import numpy as np
import pandas as pd

HERE = Path(__file__).parent


def homes(random, n=1500):
    towns = {"Ashby": 1.0, "Brook": 0.8, "Castle": 1.45, "Dunmore": 0.85, "Eastfield": 1.1}
    town = random.choice(list(towns), n)
    area = np.round(np.exp(random.normal(4.7, 0.35, n)))
    built, garage = random.integers(1900, 2024, n), random.integers(0, 2, n)
    price = 2400 * area**0.95 * np.array([towns[name] for name in town]) * 1.1**garage
    price *= np.exp(0.006 * np.maximum(built - 1980, 0) + random.normal(0, 0.09, n))
    days = np.sort(random.integers(0, 730, n))
    return pd.DataFrame(
        {
            "Reference": [f"S-{number}" for number in random.permutation(n) + 4000],
            "Sold": (pd.Timestamp("2024-01-01") + pd.to_timedelta(days, "D")).date,
            "Town": town,
            "Area": area,
            "Built": np.where(random.random(n) < 0.04, np.nan, built),
            "Garage": garage,
            "Price": price.round(-3),
        }
    )


def policies(random, n=4000):
    age, years = random.integers(18, 85, n), random.integers(1, 21, n) / 4
    region, power = random.choice(["city", "town", "rural"], n), random.integers(5, 25, n) * 10
    rate = 0.08 * np.where(age <= 25, 3, 1) * np.where(region == "city", 2, 1) * power / 150
    table = {"age": age, "region": region, "power": power, "years": years}
    return pd.DataFrame(table | {"claims": random.poisson(rate * years)})


def visits(random):
    day = pd.date_range("2023-01-01", "2025-12-31")
    level = (
        400 * np.where(day.day_of_week >= 5, 1.8, 1) * np.where(day.month.isin([6, 7, 8]), 1.5, 1)
    )
    rain = random.random(len(day)) < 0.3
    count = level * np.where(rain, 0.7, 1) * np.exp(random.normal(0, 0.08, len(day)))
    return pd.DataFrame({"day": day, "rain": rain.astype(int), "visitors": count.astype(int)})


if __name__ == "__main__":
    random = np.random.default_rng(0)
    with pd.ExcelWriter(HERE / "homes.xlsx", engine="xlsxwriter") as book:
        sales = homes(random)
        for name, rows in (("Sales", sales[:1200]), ("Later", sales[1200:])):
            rows.to_excel(book, sheet_name=name, index=False, startrow=2)
            book.sheets[name].write(0, 0, "Homes sold (made-up data)")
            book.sheets[name].set_column(0, 6, 12)
    policies(random).to_csv(HERE / "policies.csv", index=False)
    visits(random).to_csv(HERE / "visits.csv", index=False)
