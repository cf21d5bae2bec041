use std::collections::BTreeSet;

use proptest::prelude::*;

use super::{request, with_env};
use crate::event::Shard;
use crate::pack::Pack;
use crate::pack::testing::{pack, seeded};
use crate::plan::{Host, Plan, Request, Selection, plan};

fn example() -> Pack {
    let agent = "
run: x
matrix:
  cli: [red, blue, { name: rare, manual: true }]
  os: [a, b]
  exclude: [{ cli: blue, os: b }]
select: { cli: '${{ env.CLIS }}' }";
    pack(&[
        ("agent", agent),
        ("plugins", "run: x"),
        ("slow", "run: x\nmanual: true\nmatrix: { from: [1, 2], to: [1, 2] }"),
        ("_fragment", "run: x"),
    ])
}

fn ids(plan: &Plan) -> String {
    plan.jobs.iter().map(|job| job.id.as_str()).collect::<Vec<_>>().join(" ")
}

/// The ids that a command line takes, or its refusal.
fn takes(line: &str, env: &[(&str, &str)]) -> String {
    let mut words = line.split(' ').map(str::to_owned);
    let selection = match words.next().unwrap().as_str() {
        "all" => Selection::All,
        "run" => Selection::Patterns(words.collect()),
        name => Selection::Recipe { name: name.into(), values: words.collect() },
    };
    plan(&example(), &request(selection), &with_env(env))
        .map_or_else(|error| error.to_string(), |plan| ids(&plan))
}

#[test]
fn manual_recipes_and_values_run_only_when_named() {
    for (line, expected) in [
        ("all", "agent:red:a agent:red:b agent:blue:a plugins"),
        ("run *", "agent:red:a agent:red:b agent:blue:a plugins"),
        ("agent", "agent:red:a agent:red:b agent:blue:a"),
        ("run agent:*", "agent:red:a agent:red:b agent:blue:a"),
        ("run agent:r*", "agent:red:a agent:red:b"),
        ("agent rare", "agent:rare:a agent:rare:b"),
        ("run agent:rare", "agent:rare:a agent:rare:b"),
        ("run plugins agent:rare:b plugins", "plugins agent:rare:b"),
        ("agent:rare:b", "agent:rare:b"),
        ("run slow:*:2", "slow:1:2 slow:2:2"),
    ] {
        assert_eq!(takes(line, &[]), expected, "{line}");
    }
    let everything =
        plan(&example(), &request(Selection::Everything), &with_env(&[("CLIS", "red")])).unwrap();
    assert_eq!(everything.jobs.len(), 10);
}

#[test]
fn values_widen_one_axis_and_narrow_across_axes() {
    assert_eq!(takes("agent a blue rare", &[]), "agent:blue:a agent:rare:a");
    assert_eq!(takes("slow 2 1", &[]), "slow:2:1");
    assert_eq!(takes("slow to=1", &[]), "slow:1:1 slow:2:1");
}

#[test]
fn select_narrows_an_axis_that_the_command_line_leaves_open() {
    let env = [("CLIS", "rare, blue")];
    assert_eq!(takes("all", &env), "agent:blue:a agent:rare:a agent:rare:b plugins");
    assert_eq!(takes("agent b", &env), "agent:rare:b");
    assert_eq!(takes("agent red", &env), "agent:red:a agent:red:b");
    assert_eq!(takes("run agent:red:a", &env), "agent:red:a");
    assert!(takes("agent", &[("CLIS", "bleu")]).contains("did you mean `blue`?"));
    assert_eq!(takes("plugins", &[("CLIS", "bleu")]), "plugins");
}

#[test]
fn a_selection_of_nothing_is_refused() {
    for (line, words) in [
        ("plugns", "did you mean `plugins`?"),
        ("run plugins nope:*", "no job matches `nope:*`"),
        ("run agnet:*", "did you mean `agent`?"),
        ("run agent:bleu:a", "did you mean `agent:blue:a`?"),
        ("run agent:ra*", "`ocdock run agent:rare:a`"),
        ("run [", "not a glob"),
        ("agent bleu", "did you mean `blue`?"),
        ("agent blue b", "takes no job"),
        ("plugins agent", "it has no matrix"),
        ("_fragment", "no recipe is named"),
    ] {
        assert!(takes(line, &[]).contains(words), "{line}: {}", takes(line, &[]));
    }
}

#[test]
fn needs_come_along_first_and_are_neither_repeated_nor_given_arguments() {
    let pack = pack(&[
        ("a", "run: x\nmatrix: { v: [1, 2] }\nneeds: ['b:${{ matrix.v }}']"),
        ("b", "run: x\nmanual: true\nmatrix: { v: [1, 2] }\nneeds: c"),
        ("c", "run: x"),
    ]);
    let request =
        Request { repeat: 3, args: vec!["-x".into()], ..request(Selection::Patterns(vec!["a:2".into()])) };
    let planned = plan(&pack, &request, &Host::default()).unwrap();
    assert_eq!(ids(&planned), "c b:2 a:2 a:2#2 a:2#3");
    let each: Vec<_> = planned.jobs.iter().map(|job| (job.needs.concat(), job.args.len())).collect();
    assert_eq!(
        each,
        [("", 0), ("c", 0), ("b:2", 1), ("b:2", 1), ("b:2", 1)].map(|(needs, args)| (needs.into(), args))
    );
    assert_eq!(planned.jobs[4].main.env["OCDOCK_JOB"], "a:2#3");
    let endless = plan(&pack, &Request { repeat: u32::MAX, ..request }, &Host::default());
    assert!(endless.unwrap_err().to_string().contains("lower --repeat"));
}

#[test]
fn the_digest_tells_selections_apart() {
    let digest = |selection| plan(&example(), &request(selection), &Host::default()).unwrap().digest;
    assert_eq!(digest(Selection::All), digest(Selection::Patterns(vec!["*".into()])));
    assert_ne!(digest(Selection::All), digest(Selection::Everything));
}

#[test]
fn a_shard_holds_only_its_own_images_and_may_be_empty() {
    let pack = pack(&[("a", "run: x\nimage: one"), ("b", "run: x\nimage: two")]);
    let shard = |index, count| {
        plan(&pack, &Request { shard: Some(Shard { index, count }), ..Request::default() }, &Host::default())
    };
    assert_eq!(shard(2, 2).unwrap().images.into_keys().collect::<Vec<_>>(), ["two"]);
    assert!(shard(3, usize::MAX).unwrap().jobs.is_empty());
    assert!(shard(0, 2).is_err() && shard(3, 2).is_err());
}

proptest! {
    #![proptest_config(seeded(100))]

    /// Each recipe has some cells, and may need an earlier recipe.
    #[test]
    fn shards_split_a_plan_evenly_and_keep_chains_together(
        recipes in prop::collection::vec((1..5usize, prop::option::weighted(0.3, 0..100usize)), 1..9),
        count in 1..7usize,
    ) {
        let files: Vec<_> = recipes.iter().enumerate().map(|(at, (cells, need))| {
            let needs: Vec<_> = need.iter().filter(|_| at > 0).map(|need| format!("r{}", need % at)).collect();
            (format!("r{at}"), format!("run: x\nmatrix: {{ v: {:?} }}\nneeds: {needs:?}", Vec::from_iter(0..*cells)))
        }).collect();
        let pack = pack(&files.iter().map(|(name, text)| (name.as_str(), text.as_str())).collect::<Vec<_>>());
        let planned = |shard| plan(&pack, &Request { shard, ..Request::default() }, &Host::default()).unwrap();
        let whole = planned(None);
        let shards: Vec<_> = (1..=count).map(|index| planned(Some(Shard { index, count }))).collect();

        let mut dealt = BTreeSet::new();
        for shard in &shards {
            prop_assert_eq!(&shard.digest, &whole.digest);
            for (at, job) in shard.jobs.iter().enumerate() {
                prop_assert!(dealt.insert(&job.id));
                prop_assert!(job.needs.iter().all(|need| shard.jobs[..at].iter().any(|earlier| earlier.id == *need)));
            }
        }
        prop_assert_eq!(dealt, whole.jobs.iter().map(|job| &job.id).collect());

        // Only a shard that is all chains can be more than one job ahead of another.
        let least = shards.iter().map(|shard| shard.jobs.len()).min().unwrap();
        for shard in shards.iter().filter(|shard| shard.jobs.len() > least + 1) {
            let is_needed = |id| shard.jobs.iter().any(|job| job.needs.contains(id));
            prop_assert!(shard.jobs.iter().all(|job| !job.needs.is_empty() || is_needed(&job.id)));
        }
    }
}
