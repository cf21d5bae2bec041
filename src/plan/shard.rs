//! Splits a plan among machines. The split depends on the ids and needs alone.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap, HashMap};

use super::select::Slot;
use crate::error::UsageError;
use crate::event::Shard;

/// Deals out the chains of `needs`, the longest first, each to the shard that has the fewest jobs.
pub fn take(slots: Vec<Slot>, Shard { index, count }: Shard) -> Result<Vec<Slot>, UsageError> {
    if !(1..=count).contains(&index) {
        let message = format!("there is no shard {index} of {count}");
        return Err(UsageError::new(message).hint("write --shard K/N with K from 1 to N"));
    }
    let mut chains = chains(&slots);
    chains.sort_by_key(|chain| Reverse(chain.len()));
    let mut loads: BinaryHeap<_> = (1..=count.min(chains.len())).map(|shard| Reverse((0, shard))).collect();
    let mut mine = BTreeSet::new();
    for chain in chains {
        let Reverse((load, shard)) = loads.pop().expect("a shard is there for the chains");
        loads.push(Reverse((load + chain.len(), shard)));
        if shard == index {
            mine.extend(chain);
        }
    }
    Ok(slots.into_iter().enumerate().filter(|(at, _)| mine.contains(at)).map(|(_, slot)| slot).collect())
}

/// The groups of positions that `needs` connects, in the order of their first jobs.
fn chains(slots: &[Slot]) -> Vec<Vec<usize>> {
    let position: HashMap<_, _> = slots.iter().enumerate().map(|(at, slot)| (&slot.id, at)).collect();
    let mut links = vec![Vec::new(); slots.len()];
    for (at, slot) in slots.iter().enumerate() {
        for need in &slot.needs {
            links[at].push(position[need]);
            links[position[need]].push(at);
        }
    }
    let mut seen = vec![false; slots.len()];
    let mut chains = Vec::new();
    for start in 0..slots.len() {
        let (mut chain, mut pending) = (Vec::new(), vec![start]);
        while let Some(at) = pending.pop() {
            if !std::mem::replace(&mut seen[at], true) {
                chain.push(at);
                pending.extend(&links[at]);
            }
        }
        chains.extend((!chain.is_empty()).then_some(chain));
    }
    chains
}
