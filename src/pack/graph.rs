//! Orders things that need one another.

use std::collections::HashMap;
use std::hash::Hash;

use super::problem::{Place, Problem, quoted};

/// The `roots` and all they need, each once and after what it needs. `needs` gives each need with
/// the place that states it; `relation` names the key, for the message about a cycle.
pub fn in_order<K: Clone + Eq + Hash + ToString>(
    roots: impl IntoIterator<Item = K>,
    relation: &str,
    mut needs: impl FnMut(K) -> Result<Vec<(K, Place)>, Problem>,
) -> Result<Vec<K>, Problem> {
    let mut order = Vec::new();
    let mut finished = HashMap::new();
    for root in roots {
        if finished.contains_key(&root) {
            continue;
        }
        finished.insert(root.clone(), false);
        let mut path = vec![(root.clone(), needs(root)?.into_iter())];
        while let Some((current, rest)) = path.last_mut() {
            let Some((next, place)) = rest.next() else {
                finished.insert(current.clone(), true);
                order.push(current.clone());
                path.pop();
                continue;
            };
            match finished.get(&next) {
                Some(true) => {}
                Some(false) => {
                    let cycle =
                        path.iter().map(|(key, _)| key).skip_while(|key| **key != next).chain([&next]);
                    let cycle: Vec<_> = cycle.map(|key| quoted(&key.to_string())).collect();
                    let message = format!("a cycle in {relation}: {}", cycle.join(" -> "));
                    return Err(place.refuse(message, "remove one of these links"));
                }
                None => {
                    finished.insert(next.clone(), false);
                    path.push((next.clone(), needs(next)?.into_iter()));
                }
            }
        }
    }
    Ok(order)
}
