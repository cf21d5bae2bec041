//! One job: what it gets, and the verdict it earns.

use std::fs;
use std::os::unix::fs::MetadataExt;

use crate::harness::Project;

#[test]
fn each_ending_has_its_verdict_and_one_failure_stops_nothing() {
    let project = Project::new();
    project
        .recipe("pass", "run: echo proven\noutput: { proof: [proven], note: [prov] }")
        .recipe("fail", "run: echo why; exit 3")
        .recipe("skip", "run: echo no printer here; exit 77")
        .recipe("unproven", "run: echo nothing\noutput: { proof: [proven] }")
        .recipe("lying", "run: echo panic; exit 0\noutput: { fail: [panic] }")
        .recipe("slow", "run: sleep 1000\ntimeout: 1s");
    let run = project.run("all").exits(1);
    for (id, verdict, reason) in [
        ("fail", "failed", "exit 3"),
        ("skip", "skipped", "no printer here"),
        ("unproven", "skipped", "nothing was tested"),
        ("lying", "failed", "panic"),
        ("slow", "timed-out", "still running after 1s"),
    ] {
        let job = run.job(id);
        assert_eq!(job["verdict"], verdict, "{job}");
        assert!(job["reason"].as_str().unwrap().contains(reason), "{job}");
    }
    assert_eq!((&run.job("pass")["verdict"], &run.job("fail")["exit_code"]), (&"passed".into(), &3.into()));
    assert_eq!((run.log("fail").as_str(), run.stdout().as_str()), ("why\n", ""));
    run.left_nothing();
}

#[test]
fn skips_alone_are_not_green() {
    let project = Project::new();
    project.recipe("skip", "run: exit 77").recipe("pass", "run: 'true'");
    project.run("skip").exits(4);
    project.run("all").exits(0);
    project.run("all --strict").exits(1);
    project.run("all --require 'sk*'").exits(1);
    project.run("all --require skpi").exits(2).says("did you mean `skip`");
}

#[test]
fn a_pass_on_a_retry_is_flaky_and_keeps_both_logs() {
    let project = Project::new();
    let second_time_lucky = "if [ -e /c/seen ]; then echo second; else touch /c/seen; echo first; exit 1; fi";
    project.recipe("flake", &format!("user: app\ncache: {{ c: /c }}\nrun: {second_time_lucky}"));
    let run = project.run("flake --retries 2").exits(0);
    assert_eq!((&run.job("flake")["verdict"], &run.job("flake")["attempts"]), (&"flaky".into(), &2.into()));
    assert_eq!([run.read("logs/flake~1.log"), run.log("flake")], ["first\n", "second\n"]);
    assert_eq!(project.run("flake").exits(0).job("flake")["verdict"], "passed", "the cache outlives a run");
}

#[test]
fn matrix_values_stay_as_typed() {
    let project = Project::new();
    project.recipe("m", "matrix: { v: [3.1, 3.10, 3.0, no] }\nrun: echo $MATRIX_V");
    let run = project.run("m").exits(0);
    for value in ["3.1", "3.10", "3.0", "no"] {
        assert_eq!(run.log(&format!("m:{value}")), format!("{value}\n"));
    }
    assert_eq!(project.run("m 3.10").exits(0).summary()["jobs"].as_array().unwrap().len(), 1);
}

#[test]
fn variables_and_arguments_arrive_as_text() {
    let hostile = "a b'c\"$(touch /pwned)`id`\n; exit 9";
    let project = Project::new().env("FROM_HOST", hostile).env("NOT_NAMED", "leak");
    project.recipe(
        "show",
        "pass_env: [FROM_HOST]\nrun: printf '%s|' \"$FROM_HOST\" \"$GIVEN\" \"$NOT_NAMED\" \"$@\"",
    );
    project.recipe("direct", "command: printf '%s|' '$HOME' ${{ env.FROM_HOST }}");
    assert_eq!(
        project.run("show -e GIVEN=x=y -- -j '1 2'").exits(0).log("show"),
        format!("{hostile}|x=y||-j|1 2|")
    );
    assert_eq!(project.run("direct").exits(0).log("direct"), format!("$HOME|{hostile}|"));
    project.run("show -e UNSET").exits(2).says("not set");
}

#[test]
fn a_user_without_a_home_is_given_one() {
    let project = Project::new();
    project.recipe("homes", "matrix: { user: [app, '4242', root] }\nuser: ${{ matrix.user }}\ncache: { c: ~/.cache/deep }\nrun: touch ~/a ~/.cache/b ~/.cache/deep/c; echo $HOME");
    let run = project.run("homes").exits(0);
    let homes = ["app", "4242", "root"].map(|user| run.log(&format!("homes:{user}")));
    assert_eq!(homes, ["/home/app\n", "/home/ocdock\n", "/root\n"]);
}

#[test]
fn what_cannot_be_run_is_an_error_that_names_the_cause() {
    let project = Project::new();
    project
        .recipe("nobody", "user: ghost\nrun: 'true'")
        .image("bare", "RUN rm -f /bin/sh /usr/bin/sh")
        .recipe("shell-less", "image: bare\nrun: 'true'");
    let run = project.run("all").exits(1).says("no user `ghost`").says("has no `sh`");
    assert_eq!([&run.job("nobody")["verdict"], &run.job("shell-less")["verdict"]], ["error", "error"]);
    run.left_nothing();
}

#[test]
fn a_tty_is_there_only_when_asked_for() {
    let project = Project::new();
    project
        .recipe("with", "tty: true\nrun: test -t 0; test -t 1; printf '\\0'; stty size; exit 5")
        .recipe("without", "run: test ! -t 1; cat");
    let run = project.run("all").exits(1);
    assert_eq!((&run.job("with")["exit_code"], run.log("with").as_str()), (&5.into(), "\x0040 120\r\n"));
    assert_eq!(run.job("without")["verdict"], "passed");
}

#[test]
fn artifacts_are_the_hosts_and_links_stay_behind() {
    let project = Project::new();
    project.recipe("make", "user: '1000'\nartifacts: [out/*, '**/*.xml', missing]\nrun: mkdir -p out a/b; echo x > out/r; ln -s /etc/passwd out/link; echo y > a/b/j.xml; echo y >> README; exit 1");
    let run = project.run("make").exits(1);
    assert_eq!(
        run.job("make")["artifacts"],
        serde_json::json!(["artifacts/make/a/b/j.xml", "artifacts/make/out/r"])
    );
    assert_eq!(run.read("artifacts/make/out/r"), "x\n");
    assert_eq!(
        run.folder().join("artifacts/make/out/r").metadata().unwrap().uid(),
        project.home.metadata().unwrap().uid()
    );
    assert_eq!(fs::read_to_string(project.checkout.join("README")).unwrap(), "A project to test.\n");
}

#[test]
fn only_a_real_oom_kill_is_called_one() {
    let project = Project::new();
    // The ulimit spares the machine where the engine cannot limit memory.
    project
        .recipe("hog", "memory: 32m\nrun: ulimit -v 1000000; tail /dev/zero")
        .recipe("liar", "cpus: 512\nrun: exit 137");
    let run = project.run("all").exits(1);
    assert_eq!(
        [&run.job("hog")["reason"], &run.job("liar")["reason"]],
        ["out of memory (limit 32 MiB)", "exit 137"]
    );
}

#[test]
fn heavy_output_without_a_newline_is_kept_whole() {
    let project = Project::new();
    project.recipe("loud", "output: { fail: [never] }\nrun: dd if=/dev/zero bs=1000000 count=200 2>/dev/null; printf END; exit 1");
    let run = project.run("loud").exits(1);
    let log = fs::read(run.folder().join("logs/loud.log")).unwrap();
    assert!(log.len() == 200_000_003 && log.ends_with(b"END") && !log.contains(&b'\n'));
    assert!(
        ["summary.json", "junit.xml", "report.html"].iter().all(|report| run.read(report).len() < 100_000)
    );
}

#[test]
fn a_log_past_its_limit_keeps_its_head_and_tail() {
    let project = Project::new();
    project.recipe("loud", "run: echo HEAD; dd if=/dev/zero bs=1000000 count=5 2>/dev/null; echo TAIL");
    let log = project.run("loud --log-limit 1kB").exits(0).log("loud");
    assert!(
        log.starts_with("HEAD\n")
            && log.ends_with("TAIL\n")
            && log.contains("bytes left out")
            && log.len() < 1_100_000
    );
}

#[test]
fn split_and_invalid_utf8_breaks_no_report() {
    let project = Project::new();
    project.recipe("bytes", r"run: printf '\303'; sleep 1; printf '\251\n\377\0\33'; exit 1");
    let run = project.run("bytes -v").exits(1).says("[bytes] é");
    assert_eq!((&run.job("bytes")["exit_code"], &run.tail("bytes")[0]), (&1.into(), &"é".into()));
    roxmltree::Document::parse(&run.read("junit.xml")).unwrap();
    assert!(String::from_utf8(fs::read(run.folder().join("report.html")).unwrap()).unwrap().contains('é'));
}

#[test]
fn pack_files_and_tools_appear_where_they_are_promised() {
    let project = Project::new();
    project
        .pack_file("helpers/say", "from the pack\n")
        .image("kit", "RUN mkdir -p /opt/kit && echo lent > /opt/kit/tool");
    project.recipe("use", "user: app\ncheckout: false\nfiles: [helpers]\ntools: { /opt/kit: kit }\nrun: test ! -e /checkout; cat /ocdock/helpers/say /opt/kit/tool; ! touch /opt/kit/x 2>/dev/null");
    project.recipe("absent", "tools: { /opt/none: kit }\nrun: 'true'");
    assert_eq!(project.run("use").exits(0).log("use"), "from the pack\nlent\n");
    project.run("absent").exits(1).says("/opt/none, which the image kit does not have");
}
