//! Optimised Rust with much inlining: `ledger SECONDS`.

use std::collections::{BTreeMap, BinaryHeap, HashMap};
use std::hint::black_box;
use std::time::Instant;

fn entries(seed: u64) -> Vec<String> {
    let states = std::iter::successors(Some(seed), |state| {
        Some(state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1))
    });
    states
        .take(2000)
        .map(|n| format!("account-{:x},{:.2}", n >> 54, (n >> 40) as f64 / 7.0))
        .collect()
}

fn settle(entries: &[String]) -> usize {
    let mut balances: BTreeMap<String, f64> = BTreeMap::new();
    let mut history: HashMap<&str, Vec<f64>> = HashMap::new();
    for (account, amount) in entries.iter().filter_map(|entry| entry.split_once(',')) {
        let amount: f64 = amount.parse().unwrap();
        *balances.entry(account.to_uppercase()).or_default() += amount;
        history.entry(account).or_default().push(amount);
    }
    balances.retain(|_, balance| *balance > 1e6);
    let mut ranked: Vec<_> = balances.iter().collect();
    ranked.sort_by(|a, b| a.1.total_cmp(b.1));
    let busiest: BinaryHeap<_> =
        history.iter().map(|(account, all)| (all.len(), account)).collect();
    black_box(ranked).len() + black_box(busiest.into_sorted_vec()).len()
}

fn main() {
    let seconds: f64 = std::env::args().nth(1).unwrap().parse().unwrap();
    let start = Instant::now();
    for seed in (0..).take_while(|_| start.elapsed().as_secs_f64() < seconds) {
        black_box(settle(&entries(seed)));
    }
}
