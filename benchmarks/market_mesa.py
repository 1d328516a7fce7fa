"""The paper's benchmark as Mesa's tutorials would write it: one object an agent, stepped by agent sets."""

import math
from itertools import combinations
from statistics import fmean

import mesa


class User(mesa.Agent):
    def __init__(self, model, position):
        super().__init__(model)
        self.position = position

    def step(self):
        market = self.model
        weights = [math.exp(-market.alpha * abs(self.position - each.position)) for each in market.providers]
        (provider,) = self.random.choices(market.providers, weights)
        provider.feedback.append(self.random.gauss(self.position, market.noise))


class Provider(mesa.Agent):
    def __init__(self, model, position):
        super().__init__(model)
        self.position = position
        self.feedback = []

    def step(self):
        error = fmean(self.feedback) - self.position if self.feedback else 0
        self.position += self.model.eta * error - self.model.lambda_ * self.position
        self.feedback.clear()


class Market(mesa.Model):
    def __init__(self, settings, seed):
        super().__init__(seed=seed)
        self.alpha, self.eta, self.lambda_ = settings.alpha, settings.eta, settings.lambda_
        self.noise = settings.feedback_noise
        weights = [part.weight for part in settings.population]
        for part in self.random.choices(settings.population, weights, k=settings.users):
            User(self, min(1, max(-1, self.random.gauss(part.position[0], part.sd))))
        starts = [self.random.gauss(0, settings.initial_spread) for _ in range(settings.models)]
        self.providers = [Provider(self, start) for start in starts]

    def step(self):
        self.agents_by_type[User].do("step")
        self.agents_by_type[Provider].do("step")


def replicate(scenario, seed):
    """One replication's final differentiation."""
    market = Market(scenario, seed)
    for _ in range(scenario.steps):
        market.step()
    return fmean(abs(a.position - b.position) for a, b in combinations(market.providers, 2))
