"""The engine for random forests, extra trees and single trees."""
