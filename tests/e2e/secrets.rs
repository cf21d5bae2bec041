//! Each source of a secret against each place where text can land. Every secret here is made up.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::time::UNIX_EPOCH;

use serde_json::json;

use crate::harness::{IMAGE, Project, Run, docker, wait_until};
use crate::logins::wait_for_line;
use crate::shards::files;

const VARIABLE: &str = "made-up-in-a-variable";
const FILE: &str = "made-up-in-a-file";
const GIVEN: &str = "made-up-given-with-e";
const PROFILE: &str = "made-up-in-the-profile";
const CLIENT_PROXY: &str = "made-up-for-the-clients-proxy";
const HOST_PROXY: &str = "made-up-for-the-hosts-proxy";
const ROTATED: &str = "made-up-by-the-job";

/// Puts its arguments wherever a job can. With spaces between their letters, they show what it really had.
const SPREAD: &str = r#"
echo "had $(echo "$*" | sed 's/./& /g')"
mkdir -p out
cases=
for secret; do
    echo "said $secret"
    echo "$secret" > "out/$secret"
    cases="$cases<testcase name='$secret'><failure message='$secret'>$secret</failure></testcase>"
done
echo "<testsuite>$cases</testsuite>" > results.xml
"#;

const RECIPE: &str = "
checkout: false
workdir: /tmp
files: [spread.sh]
junit: results.xml
artifacts: [out]
output: { note: [^said], fail: ['^said (?<reason>.*)'] }
";

fn with_secrets(project: Project) -> Project {
    let proxy = |password| format!("http://me:{password}@proxy.invalid:3128");
    let client = json!({ "proxies": { "default": { "httpsProxy": proxy(CLIENT_PROXY) } } });
    let login = "
        files: [{ path: .tool/auth.json, token: [/access], withhold: [/refresh] }]
        env: [TOOL_KEY, GIVEN_KEY, PROFILE_KEY]";
    project
        .login("tool", login)
        .pack_file("pack.yaml", format!("image: {IMAGE}\nprofile: ~/.profile"))
        .pack_file("spread.sh", SPREAD)
        .home_file(".profile", format!("export PROFILE_KEY={PROFILE}"))
        .home_file(".tool/auth.json", json!({ "access": FILE, "refresh": "made-up-refresh" }).to_string())
        .home_file(".docker/config.json", client.to_string());
    let step_summary = project.scratch("step-summary").display().to_string();
    project
        .env("TOOL_KEY", VARIABLE)
        .env("FTP_PROXY", &proxy(HOST_PROXY))
        .env("GITHUB_ACTIONS", "true")
        .env("GITHUB_STEP_SUMMARY", &step_summary)
}

/// A word that a shell reads as `secret`, though it does not hold it.
fn in_halves(secret: &str) -> String {
    secret.replacen('-', "-''", 1)
}

/// The words that the job had.
fn had(run: &Run, job: &str) -> Vec<String> {
    let log = run.log(job);
    let spaced = log.lines().find_map(|line| line.strip_prefix("had ")).unwrap();
    spaced.split("  ").map(|word| word.replace(' ', "")).collect()
}

/// Places by name, each with its text.
#[derive(Default)]
struct Places(Vec<(String, String)>);

impl Places {
    /// `proof` shows that this is the text that could have held a secret.
    #[track_caller]
    fn add(&mut self, name: &str, text: String, proof: &str) {
        assert!(text.contains(proof), "{name} does not hold {proof:?}:\n{text}");
        self.0.push((name.to_owned(), text));
    }

    #[track_caller]
    fn add_run(&mut self, project: &Project, run: &Run, job: &str) {
        self.add("the console", run.stderr(), &format!("[{job}] said ***"));
        self.add("the annotations", run.stderr(), "::***: ***");
        self.add("--json", run.stdout(), r#""name": "***""#);
        self.add("the step summary", text(&project.scratch("step-summary")), "***");
        let artifact = format!("artifacts/{job}/out/***");
        for file in ["summary.json", "junit.xml", "report.html", "events.jsonl", &artifact] {
            self.add(file, run.read(file), "***");
        }
        for command in ["history", "history --json", &format!("history {job}"), &format!("logs {job}")] {
            self.add(command, project.run(command).exits(0).to_string(), "***");
        }
    }

    /// The name and the content of each file: logs, artifacts, history, and what `rerun` and `repro` keep.
    fn add_state_folder(&mut self, project: &Project) {
        let paths = files(&project.state());
        assert!(paths.iter().any(|path| path.parent() == Some(Path::new("rerun"))));
        for path in paths {
            let name = path.display().to_string();
            self.0.push((name.clone(), name + &text(&project.state().join(path))));
        }
    }

    #[track_caller]
    fn hold_none_of(&self, secrets: &[impl AsRef<str>]) {
        let mut leaks = Vec::new();
        for secret in secrets.iter().map(AsRef::as_ref) {
            let holders = self.0.iter().filter(|(_, text)| text.contains(secret));
            leaks.extend(holders.map(|(place, _)| format!("{secret} is in {place}")));
        }
        assert!(leaks.is_empty(), "{}", leaks.join("\n"));
    }
}

fn text(file: &Path) -> String {
    String::from_utf8_lossy(&fs::read(file).unwrap_or_default()).into_owned()
}

/// Listens from now on, as the engine remembers only its last few events.
struct EngineEvents(Child, PathBuf);

impl EngineEvents {
    fn listen(file: PathBuf) -> Self {
        let now = UNIX_EPOCH.elapsed().unwrap().as_secs().to_string();
        let mut command = Command::new("docker");
        command.args(["events", "--since", &now, "--filter", "label=ocdock.run"]);
        Self(command.stdout(File::create(&file).unwrap()).spawn().unwrap(), file)
    }

    fn until_removal_of(&self, container: &str) -> String {
        wait_until("the engine tells of the removal", || {
            // Docker's word, and Podman's.
            ["destroy", "remove"].iter().any(|word| text(&self.1).contains(&format!("{word} {container}")))
        });
        text(&self.1)
    }
}

impl Drop for EngineEvents {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

#[test]
fn no_secret_of_a_trusted_run_lands_anywhere() {
    let project = with_secrets(Project::new());
    let known = [VARIABLE, FILE, GIVEN, PROFILE, CLIENT_PROXY, HOST_PROXY];
    let rotated = in_halves(ROTATED);
    project.image("app", &format!("RUN echo built {}", known.map(in_halves).join(" ")));
    let service =
        "'echo served $TOOL_KEY $GIVEN_KEY $PROFILE_KEY $FRESH $https_proxy; cat ~/.tool/*; sleep 600'";
    let recipe = format!(
        r#"{RECIPE}
image: app
auth: [tool]
random: [FRESH]
services: {{ side: {{ auth: [tool], checkout: false, run: {service}, ready: {{ log: access }} }} }}
run: |
  echo '{{"access":"'{rotated}'","refresh":"'{rotated}'-too"}}' > ~/.tool/auth.json
  sh /ocdock/spread.sh "$@" $TOOL_KEY $GIVEN_KEY $PROFILE_KEY $FRESH {rotated}
  echo waiting; until [ -e /tmp/go ]; do sleep 0.1; done
"#
    );
    project.recipe("leak", &recipe).recipe("on-tty", "{ checkout: false, tty: true, run: 'echo \"$@\"' }");
    let flags = format!("-e GIVEN_KEY={GIVEN} --refresh write-back -- {}", known.join(" "));
    let mut places = Places::default();
    for plan in ["plan", "plan --json"] {
        places.add(plan, project.run(&format!("{plan} {flags}")).exits(0).to_string(), "PROFILE_KEY");
    }

    let events = EngineEvents::listen(project.scratch("engine-events"));
    let run = project.spawn(&format!("all --verbose --json -j 1 {flags}"));
    wait_for_line(&run, "waiting");
    let containers = docker(&format!("ps -q --no-trunc --filter label=ocdock.run={}", run.id()));
    let containers: Vec<_> = containers.lines().collect();
    places.add(
        "docker inspect",
        docker(&format!("inspect {}", containers.join(" "))),
        "ocdock.holds-refresh-token",
    );
    for container in &containers {
        docker(&format!("exec -d {container} touch /tmp/go"));
    }
    let run = run.exits(1);
    places.add("docker events", events.until_removal_of(containers[0]), "container exec");

    let secrets = had(&run, "leak");
    assert_eq!(secrets[..9], [&known[..], &[VARIABLE, GIVEN, PROFILE]].concat());
    assert_eq!((secrets[9].len() >= 24, &*secrets[10]), (true, ROTATED));
    assert_eq!(run.log("on-tty").trim(), ["***"; 6].join(" "));
    places.add_run(&project, &run, "leak");
    places.add("the build's log", run.read("logs/image=app.log"), "built *** *** *** *** *** ***");
    places.add("the service's log", run.read("logs/leak@side.log"), "served *** *** *** *** http://***@");
    places.add("rerun", project.run("rerun").exits(2).to_string(), "give them again");

    project.file("pasted", [VARIABLE, PROFILE, CLIENT_PROXY, HOST_PROXY, ROTATED].join(" "));
    let repro = project.run("repro leak").exits(0);
    places.add("the repro file", text(Path::new(repro.stdout().trim())), r#""*** *** *** *** ***""#);
    places.add_state_folder(&project);
    places.hold_none_of(&secrets);
}

#[test]
fn neither_distrust_nor_a_mock_run_ends_the_masking() {
    let project = with_secrets(Project::with_own_pack());
    project.recipe("leak", &format!("{RECIPE}run: sh /ocdock/spread.sh \"$@\" $ALIAS"));
    let typed = [VARIABLE, FILE, GIVEN, CLIENT_PROXY, HOST_PROXY];
    let flags = format!("--verbose --json -e GIVEN_KEY={GIVEN} -e ALIAS={FILE} -- {}", typed.join(" "));
    for mock in ["", "--mock"] {
        let run = project.run(&format!("leak {mock} {flags}")).exits(1);
        assert_eq!(had(&run, "leak"), [&typed[..], &[FILE]].concat());
        let mut places = Places::default();
        places.add_run(&project, &run, "leak");
        places.add_state_folder(&project);
        places.hold_none_of(&typed);
    }
}

#[test]
fn a_rerun_reads_a_variables_secret_again() {
    let project = with_secrets(Project::new());
    project.recipe("leak", &format!("{RECIPE}run: sh /ocdock/spread.sh \"$@\" $ALIAS"));
    project.run(&format!("leak -e ALIAS={VARIABLE} -- --key={VARIABLE}")).exits(1);
    let mut places = Places::default();
    places.add_state_folder(&project);
    places.hold_none_of(&[VARIABLE]);

    project.start(project.command("rerun").env_remove("TOOL_KEY")).exits(2).says("the value of TOOL_KEY");
    assert_eq!(had(&project.run("rerun").exits(1), "leak"), [&format!("--key={VARIABLE}"), VARIABLE]);
}
