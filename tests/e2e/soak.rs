//! Stops ocdock at random moments, over and over. `make soak` runs 200 rounds.

use std::time::{Duration, Instant};
use std::{env, fs, thread};

use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};
use rustix::process::Signal;

use crate::harness::{Project, docker, labelled};

const SECRET: &str = "made-up-soak-token";

fn setting(name: &str, default: u64) -> u64 {
    env::var(name).map_or(default, |value| value.parse().expect("a number"))
}

#[test]
fn whenever_it_is_stopped_nothing_stays_and_no_cache_lies() {
    let (rounds, seed) = (setting("OCDOCK_SOAK_ROUNDS", 6), setting("OCDOCK_SOAK_SEED", 1));
    let mut random = TestRng::from_seed(RngAlgorithm::ChaCha, &seed.to_le_bytes().repeat(4));
    let (project, bystander) = (Project::new(), Project::new());
    project.login("tool", "files: [.tool/token]").home_file(".tool/token", SECRET);
    let shows = "image: app\nuser: app\nrun: cat /version edited; ls files | wc -l";
    project.recipe("verify", &format!("manual: true\n{shows}"));
    project.recipe(
        "served",
        &format!(
            "auth: [tool]\nservices: {{ db: {{ run: httpd -f -p 80, ready: {{ tcp: 80 }} }} }}\n{shows}"
        ),
    );
    project.recipe("terminal", &format!("auth: [tool]\ntty: true\nartifacts: [edited]\n{shows}"));
    let untouched = bystander.recipe("long", "timeout: 24h\nrun: sleep 86400").spawn("long");
    untouched.wait_until("it runs", |run| run.running().len() == 1);
    let edit = |round: u64| {
        let version = round - round % 3;
        project.image("app", &format!("RUN echo {version} > /version")).file("edited", format!("{round}\n"));
        project.file(&format!("files/{round}"), vec![b'x'; 100_000]);
        format!("{version}\n{round}\n{}\n", round + 1)
    };

    edit(0);
    let started = Instant::now();
    let whole = project.run("all").exits(0);
    let span = started.elapsed();
    let image = whole.summary()["images"]
        .as_array()
        .unwrap()
        .iter()
        .find(|image| image["name"] == "app")
        .unwrap()["id"]
        .clone();
    let owner =
        docker(&format!(r#"inspect -f 'ocdock.owner={{{{index .Config.Labels "ocdock.owner"}}}}' {image}"#));

    for round in 1..=rounds {
        let expected = edit(round);
        let delay = span.mul_f64(f64::from(random.next_u32()) / f64::from(u32::MAX));
        let (kill, int) = (Signal::KILL, Signal::INT);
        let choices: [&[Signal]; 8] =
            [&[kill], &[kill], &[kill], &[kill], &[int], &[int, int], &[Signal::TERM], &[Signal::HUP]];
        let signals = choices[random.next_u32() as usize % choices.len()];
        println!("round {round} of seed {seed}: {signals:?} after {delay:.2?}");
        let run = project.spawn("all");
        thread::sleep(delay);
        for &signal in signals {
            run.signal(signal);
            thread::sleep(Duration::from_millis(20));
        }
        run.wait();

        assert_eq!(project.run("verify").exits(0).log("verify"), expected);
        let half_made = "images --filter dangling=true --filter label=ocdock.kind=stage";
        assert_eq!(["ps -a", "network ls", half_made].map(|list| labelled(list, &owner)).concat(), [""; 0]);
        for folder in ["live", "locks"] {
            assert_eq!(fs::read_dir(project.state().join(folder)).unwrap().count(), 0, "left in {folder}");
        }
    }
    let holders = project.isolated("grep").args(["-rl", SECRET]).arg(project.state()).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&holders.stdout), "");
    assert_eq!(untouched.running().len(), 1);
    untouched.signal(Signal::INT);
    untouched.exits(130);
}
