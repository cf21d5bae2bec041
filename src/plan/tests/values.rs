use std::collections::BTreeMap;
use std::time::Duration;

use super::{request, with_env};
use crate::pack::testing::pack;
use crate::plan::*;

fn job(files: &[(&str, &str)], host: &Host) -> Job {
    plan(&pack(files), &Request::default(), host).unwrap().jobs.remove(0)
}

fn pairs(map: &BTreeMap<String, String>) -> String {
    map.iter().map(|(key, value)| format!("{key}={value}")).collect::<Vec<_>>().join(" ")
}

fn mode(release: bool, mock: bool) -> Host {
    Host { release: release.then(|| "2.0".into()), mock, ..Host::default() }
}

#[test]
fn scalars_stay_as_typed() {
    let pack = pack(&[("a", "run: x\nmatrix: { py-v: [3.1, 3.10, 3.0, no, 007, 'null'] }\nenv: { A: 1e3 }")]);
    let jobs = plan(&pack, &Request::default(), &Host::default()).unwrap().jobs;
    let expected = ["3.1", "3.10", "3.0", "no", "007", "null"]
        .map(|v| format!("A=1e3 MATRIX_PY_V={v} OCDOCK_JOB=a:{v}"));
    assert_eq!(jobs.iter().map(|job| pairs(&job.main.env)).collect::<Vec<_>>(), expected);
}

#[test]
fn a_bare_recipe_gets_the_defaults() {
    let Job { main, timeout, retries, .. } = job(&[("a", "run: x")], &Host::default());
    assert_eq!((timeout, retries), (Duration::from_secs(1800), 0));
    assert_eq!(
        (main.image.as_str(), main.checkout, main.action),
        ("base:1", true, Action::Script("x".into()))
    );
    assert!(!job(&[("a", "run: x")], &mode(true, false)).main.checkout);
    assert!(job(&[("a", "run: x\ncheckout: true")], &mode(true, false)).main.checkout);
}

#[test]
fn every_key_reaches_the_job() {
    let recipe = "
matrix: { v: [{ name: n, time: '${{ env.TIME || \"90s\" }}' }] }
image: img:${{ matrix.v }}
user: 1000:1000
command: go 'a b' $HOME
workdir: sub/dir
git: true
tty: true
network: none
memory: 1.5g
cpus: 0.5
timeout: ${{ matrix.v.time }}
retries: 2
locks: [gpu, gpu, '${{ env.UNSET }}']
cores: 1.5
cache: { 'deps-${{ matrix.v }}': ~/.deps }
files: [bin]
tools: { /opt/t/: lender }
random: [TOKEN]
auth: { all: [red], any: 'red, red-cli', optional: none }
output: { proof: [p], skip: [s], fail: [f], note: '${{ matrix.v }}+' }
artifacts: [out/**]
services:
  web:
    run: serve
    needs: [db]
    checkout: true
    ready: { http: 'http://localhost/', headers: { Authorization: Bearer $TOKEN }, timeout: 5s }
  db: { image: 'postgres:17', ready: { tcp: 5432 } }";
    let login = ("auth-mounts/red.yaml", "providers: [red-cli]\nenv: [KEY]");
    insta::assert_debug_snapshot!(job(&[("a", recipe), ("bin/x", ""), login], &Host::default()));
}

#[test]
fn only_named_host_variables_are_passed() {
    let recipe = "
run: x
env: { A: own, B: own, C: '${{ env.UNSET || env.C_FROM || env.LATER }}', D: own, E: '${{ env.D }}' }
pass_env: [A, B, D, 'P_*']
services: { s: { run: y } }";
    let host = with_env(&[
        ("A", "host"),
        ("AB", "x"),
        ("B", ""),
        ("C_FROM", "c"),
        ("P_1", "1"),
        ("P_.", "x"),
        ("Q", "x"),
    ]);
    let request = Request { extra_env: [("D".into(), "flag".into())].into(), ..Request::default() };
    let job = plan(&pack(&[("a", recipe)]), &request, &host).unwrap().jobs.remove(0);
    assert_eq!(pairs(&job.main.env), "A=host B=own C=c D=flag E=flag OCDOCK_JOB=a P_1=1");
    assert_eq!(pairs(&job.services[0].container.env), "OCDOCK_JOB=a");
    assert_eq!(job.reads_env, ["A", "B", "C_FROM", "D", "LATER", "P_*", "UNSET"]);
}

#[test]
fn flags_win_over_the_recipe() {
    let request = Request { timeout: Some(Duration::from_secs(1)), retries: Some(0), ..Request::default() };
    let job = &plan(&pack(&[("a", "run: x\ntimeout: 1h\nretries: 3")]), &request, &Host::default())
        .unwrap()
        .jobs[0];
    assert_eq!((job.timeout.as_secs(), job.retries), (1, 0));
}

#[test]
fn a_bad_value_from_the_host_is_refused_at_the_line_that_reads_it() {
    let pack = pack(&[("a", "run: x\ntimeout: ${{ env.T }}\nimage: ${{ env.I }}")]);
    let refusal = |env| plan(&pack, &Request::default(), &with_env(env)).unwrap_err().to_string();
    assert!(refusal(&[("T", "soon"), ("I", "i")]).contains("a.yaml:2:10"));
    assert!(refusal(&[]).starts_with("`image` comes out empty"));
}

#[test]
fn extends_merges_maps_and_replaces_the_rest() {
    let base = "
run: base
env: { A: base, B: base, C: base, run: kept }
locks: [base]
random: [R1]
services: { db: { run: x, pass_env: [P1], ready: { tcp: 1, timeout: 9s } }, gone: { run: x } }";
    let own = "
extends: [_left, _right]
command: own
env: { C: null, command: too }
locks: [own]
random: R2
services: { db: { pass_env: [P2], ready: { run: check } }, gone: null }";
    let sides =
        [("_left", "extends: _base\nenv: { A: left }"), ("_right", "extends: _base\nenv: { B: right }")];
    let job = job(&[("_base", base), sides[0], sides[1], ("a", own)], &Host::default());
    assert_eq!(pairs(&job.main.env), "A=left B=right OCDOCK_JOB=a command=too run=kept");
    assert_eq!(job.main.action, Action::Command(vec!["own".into()]));
    assert_eq!([job.locks, job.random, job.reads_env].map(|list| list.join(" ")), ["own", "R1 R2", "P1 P2"]);
    let [Service { ready: Some(Ready { check: ReadyCheck::Run(_), timeout }), .. }] = &job.services[..]
    else {
        panic!("{:?}", job.services)
    };
    assert_eq!(timeout.as_secs(), 9);
}

#[test]
fn overlays_apply_release_first_then_mock_then_both() {
    let fragment = "release: { env: { GONE: null } }\nmock: { env: { B: mock, C: mock } }";
    let own = "
extends: _f
run: x
env: { A: base, GONE: here }
release: { env: { A: '${{ release }}', B: release }, mock: { env: { C: both } } }";
    let env = |release, mock| pairs(&job(&[("_f", fragment), ("a", own)], &mode(release, mock)).main.env);
    assert_eq!(env(false, false), "A=base GONE=here OCDOCK_JOB=a");
    assert_eq!(env(false, true), "A=base B=mock C=mock GONE=here OCDOCK_JOB=a OCDOCK_MOCK=1");
    assert_eq!(env(true, false), "A=2.0 B=release OCDOCK_JOB=a OCDOCK_RELEASE=2.0");
    assert_eq!(env(true, true), "A=2.0 B=mock C=both OCDOCK_JOB=a OCDOCK_MOCK=1 OCDOCK_RELEASE=2.0");
}

#[test]
fn a_merge_key_yields_to_own_keys_and_to_earlier_sources() {
    let recipe = "x-a: &a { A: a, B: a }\nx-b: &b { B: b, C: b }\nrun: x\nenv: { A: own, <<: [*a, *b] }";
    assert_eq!(pairs(&job(&[("a", recipe)], &Host::default()).main.env), "A=own B=a C=b OCDOCK_JOB=a");
}

#[test]
fn images_resolve_with_their_parents() {
    let app = "
context: ./
target: build
args: { VERSION: '${{ release }}' }
parent: lower
inputs: ['**', '!docs/**']
override: ${{ env.APP }}
release: { context: null, target: null }";
    let pack = pack(&[
        ("a", "run: x\nimage: app"),
        ("images/app/image.yaml", app),
        ("images/app/Dockerfile", ""),
        ("images/lower/image.yml", "parent: ${{ env.BASE || 'debian:13' }}"),
        ("images/lower/Dockerfile", ""),
        ("images/unused/Dockerfile", ""),
    ]);
    let planned = |host: Host| plan(&pack, &Request::default(), &host);
    let built = Build {
        context: BuildSource::Checkout(".".into()),
        dockerfile: "Dockerfile".into(),
        dockerfile_folder: None,
        target: Some("build".into()),
        args: BTreeMap::new(),
        parent: Some("lower".into()),
        inputs: vec!["**".into(), "!docs/**".into()],
    };
    let plain = planned(Host::default()).unwrap();
    assert_eq!(plain.images.keys().collect::<Vec<_>>(), ["app", "debian:13", "lower"]);
    assert_eq!(plain.images["app"], Image::Build(built.clone()));
    assert_eq!(plain.jobs[0].reads_env, ["APP", "BASE"]);

    let args = [("VERSION".into(), "2.0".into())].into();
    let released = Build { context: BuildSource::Pack("images/app".into()), target: None, args, ..built };
    assert_eq!(planned(mode(true, false)).unwrap().images["app"], Image::Build(released));
    let overridden = planned(with_env(&[("APP", "mine:1")])).unwrap().images;
    assert_eq!(overridden, [("app".into(), Image::Reference("mine:1".into()))].into());
    assert!(planned(with_env(&[("BASE", "app")])).unwrap_err().to_string().contains("a cycle in `parent`"));
}

#[test]
fn the_manifest_gives_the_default_image_and_the_profile() {
    let (bare, full) =
        (pack(&[("pack.yaml", "")]), pack(&[("pack.yaml", "image: i\nprofile: ${{ env.P }}")]));
    let shell = |pack| plan(pack, &request(Selection::DefaultImage), &Host::default());
    let job = shell(&full).unwrap().jobs.remove(0);
    assert_eq!((job.id.as_str(), job.main.image.as_str(), job.main.checkout), ("shell", "i", true));
    assert!(shell(&bare).unwrap_err().to_string().contains("no default image"));
    assert_eq!(profile_path(&full, &with_env(&[("P", "~/.p")])).as_deref(), Some("~/.p"));
    assert_eq!(profile_path(&full, &Host::default()), None);
}

#[test]
fn the_keys_of_the_daily_loop_reach_the_job() {
    let recipe = "
matrix: { v: [n] }
shell: bash
run: x
setup: { run: install, inputs: ['${{ matrix.v }}.lock'], env: { V: '${{ matrix.v }}' } }
inputs: ['src/**', '!src/x']
junit: { files: a.xml, max_skipped: 2.5% }
git: history
shm: 1g
docker: { images: ['inner:1'] }
mock: { junit: b.xml, docker: false, git: false }
services:
  db: { args: -c 'a b', env: { discovery.type: one, a-b: two }, ready: { exit: 0 } }";
    let plan = plan(&pack(&[("a", recipe)]), &Request::default(), &Host::default()).unwrap();
    let Job { main, services, inputs, junit, git, docker, .. } = &plan.jobs[0];
    let script = |text| Script::new(text, crate::pack::Shell::Bash);
    assert_eq!(
        (&main.action, main.shm, *git),
        (&Action::Script(script("x")), Some(1 << 30), Some(Git::History))
    );
    let env = [("V".into(), "n".into())].into();
    assert_eq!(main.setup, Some(Setup { script: script("install"), inputs: vec!["n.lock".into()], env }));
    assert_eq!(inputs, &["src/**", "!src/x"]);
    assert_eq!(
        *junit,
        Some(Junit { files: vec!["a.xml".into()], max_skipped: Some(SkipLimit::Percent(2.5)) })
    );
    assert!(docker.as_ref().unwrap().images == ["inner:1"] && plan.images.contains_key("inner:1"));
    let Service { container, ready, .. } = &services[0];
    assert_eq!(container.action, Action::Args(vec!["-c".into(), "a b".into()]));
    assert!(pairs(&container.env).ends_with("a-b=two discovery.type=one"));
    assert!(matches!(ready, Some(Ready { check: ReadyCheck::Exit(0), .. })));

    let Job { junit, docker, git, .. } = job(&[("a", recipe)], &mode(false, true));
    assert_eq!(
        (junit, docker, git),
        (Some(Junit { files: vec!["b.xml".into()], max_skipped: None }), None, None)
    );
}

#[test]
fn exact_ids_say_which_jobs_get_the_arguments() {
    let pack = pack(&[("a", "run: x\nneeds: b"), ("b", "run: x"), ("c", "run: x\nmanual: true")]);
    let selection = Selection::Exact { selected: vec!["a#2".into()], needed: vec!["c".into()] };
    let request = Request { args: vec!["-v".into()], ..request(selection) };
    let jobs = plan(&pack, &request, &Host::default()).unwrap().jobs;
    let jobs: Vec<_> = jobs.iter().map(|job| (job.id.as_str(), job.selected, job.args.len())).collect();
    assert_eq!(jobs, [("b", false, 0), ("a", true, 1), ("c", false, 0)]);
}
