use crate::pack::limits;
use crate::pack::testing::try_pack;

#[track_caller]
fn refusal(files: &[(&str, &str)]) -> String {
    try_pack(files).map(drop).expect_err(&format!("{files:?}")).to_string()
}

#[track_caller]
fn refused(files: &[(&str, &str)], place: &str, words: &str) {
    let refusal = refusal(files);
    let placed = refusal.contains(&format!("--> {place}\n"));
    assert!(placed && refusal.contains(words) && refusal.contains("\nhint: "), "{place} {words}\n{refusal}");
}

#[test]
fn a_refusal_shows_the_line_and_a_hint() {
    let expected = "\
unknown key `timout` in a recipe
 --> recipes/a.yaml:3:1
  |
3 | timout: 20m
  | ^^^^^^
hint: did you mean `timeout`?";
    assert_eq!(refusal(&[("a", "run: x\n# é\ntimout: 20m\n")]), expected);
    assert_eq!(refusal(&[("a", "\u{feff}run: x\r\n\r\ntimout: 20m\r\n")]), expected);
}

/// Each case follows a first line `run: x`.
const BAD_LINES: &[(&str, &str, &str)] = &[
    ("run: y", "2:1", "duplicate key `run`"),
    ("command: y", "2:10", "both `run` and `command`"),
    ("timout:", "2:1", "did you mean `timeout`?"),
    ("timeout: 60", "2:10", "not a duration"),
    ("timeout: 0s", "2:10", "not a duration"),
    ("timeout: 900y", "2:10", "up to 30 days"),
    ("timeout: ${{ env.T || '5x' }}", "2:24", "`5x` is not a duration"),
    ("memory: 2", "2:9", "the least is `6m`"),
    ("cpus: NaN", "2:7", "not a number of CPUs"),
    ("retries: -1", "2:10", "not a number of retries"),
    ("manual: yes", "2:9", "`manual` must be true or false, but is `yes`"),
    ("network: host", "2:10", "unknown value `host`"),
    ("privileged: true", "2:1", "unknown key `privileged`"),
    ("user: a b", "2:7", "not a user"),
    ("image: a b", "2:8", "not an image"),
    ("env: [A=1]", "2:1", "`env` must be a map, but is a list"),
    ("env: { A-B: x }", "2:8", "not a name for a variable"),
    ("env: { A: [x] }", "2:8", "`A` must be one value"),
    ("env: { A: ${{ env.A }} }", "2:12", "in quotes"),
    ("env: { A: \"\\0\" }", "2:11", "NUL"),
    ("env: { A: '${{ env.A' }", "2:12", "never closed"),
    ("env: { A: '${{ secrets.A }}' }", "2:16", "unknown term `secrets.A`"),
    ("env: { A: '${{ env.A == 1 }}' }", "2:22", "unexpected `==`"),
    ("env: { A: '${{ matrix.v }}' }", "2:23", "unknown matrix axis `v`"),
    ("pass_env: ['*']", "2:13", "`PREFIX_*`"),
    ("random: [1A]", "2:10", "not a name for a variable"),
    ("locks: { a: b }", "2:1", "write a list"),
    ("locks: [~]", "2:9", "an item of `locks` must be one value, but is empty"),
    ("files: [gone]", "2:9", "not in the pack"),
    ("files: [/etc]", "2:9", "relative path"),
    ("files: [a/../../b]", "2:9", "without `..`"),
    ("files: ['${{ env.A }}']", "2:10", "cannot be used here"),
    ("workdir: ../x", "2:10", "not a working directory"),
    ("tools: { opt: a }", "2:10", "not an absolute path"),
    ("cache: { /var/run: /x }", "2:10", "not a name"),
    ("cache: { a: ../x }", "2:13", "without `..`"),
    ("artifacts: ['a[']", "2:14", "not a glob"),
    ("artifacts: [/etc/*]", "2:13", "relative path"),
    ("artifacts: [*.log]", "2:13", "starts with `*` in quotes"),
    ("output: { proof: ['a('] }", "2:20", "unclosed group"),
    ("output: { prof: [a] }", "2:11", "unknown key `prof` in `output`"),
    ("extends: _gone", "2:10", "no recipe or fragment is named `_gone`"),
    ("extends: a", "2:10", "a cycle in `extends`: `a` -> `a`"),
    ("needs: [gone]", "2:9", "no job matches `gone`"),
    ("needs: ['*']", "2:9", "a cycle in `needs`"),
    ("needs: ['${{ env.A }}']", "2:9", "only `matrix`"),
    ("auth: [nobody]", "2:8", "neither a login"),
    ("auth: { any: \"${{ env.A || 'nobody' }}\" }", "2:29", "neither a login"),
    ("auth: { some: [a] }", "2:9", "unknown key `some`"),
    ("matrix: { v: [] }", "2:11", "has no value"),
    ("matrix: { v: [1, 1] }", "2:18", "duplicate matrix value `1`"),
    ("matrix: { v: ['a:b'] }", "2:16", "not a matrix value"),
    ("matrix: { v: ['a#b'] }", "2:16", "not a matrix value"),
    ("matrix: { v: [{ model: a }] }", "2:15", "`name` is missing"),
    ("matrix: { a-b: [1], A_B: [1] }", "2:21", "two axes would set MATRIX_A_B"),
    ("matrix: { v: [1], exclude: [{ w: 1 }] }", "2:31", "unknown matrix axis `w`"),
    ("matrix: { v: [1], exclude: [{ v: 2 }] }", "2:34", "not a value of the axis `v`"),
    ("matrix: { v: [1], exclude: [{ v: 1 }] }", "2:11", "leaves no cell"),
    ("matrix: { v: [{ name: a, model: m }] }\nuser: ${{ matrix.v.modle }}", "3:20", "did you mean `model`?"),
    ("matrix: { v: [1m, 2] }\ntimeout: ${{ matrix.v }}", "3:10", "`2` is not a duration"),
    ("matrix: { v: [1] }\nselect: { w: '1' }", "3:11", "unknown matrix axis `w`"),
    ("services: { Db: { image: a } }", "2:13", "not a name for a service"),
    ("services: { job: { image: a } }", "2:13", "are taken"),
    ("services: { db: { user: a } }", "2:13", "has no `image`, `run` or `command`"),
    ("services: { db: { image: a, ports: [1] } }", "2:29", "unknown key `ports` in `db`"),
    ("services: { db: { image: a, needs: [b] } }", "2:37", "no service is named `b`"),
    ("services: { db: { image: a, needs: [db] } }", "2:37", "a cycle in the services' `needs`"),
    ("services: { db: { image: a, ready: {} } }", "2:29", "takes one check"),
    ("services: { db: { image: a, ready: { tcp: 1, log: a } } }", "2:29", "takes one check"),
    ("services: { db: { image: a, ready: { tcp: 70000 } } }", "2:43", "not a port"),
    ("services: { db: { image: a, ready: { http: db } } }", "2:44", "not an HTTP address"),
    ("services: { db: { image: a, ready: { run: '${{ release }}' } } }", "2:44", "refused in `run`"),
    ("services: { db: { image: a, volumes: [a] } }", "2:29", "cannot mount a host path"),
    ("services: { db: { image: a, command: [-c, a] } }", "2:39", "use `args`"),
    ("services: { db: { image: a, ready: { exit: 256 } } }", "2:44", "not an exit code"),
    ("environment: { A: b }", "2:1", "use `env`"),
    ("env: { .a: x }", "2:8", "not a name for a variable"),
    ("args: [a]", "2:1", "`args` beside `run`"),
    ("shell: fish", "2:8", "unknown value `fish`"),
    ("git: full", "2:6", "`history`"),
    ("shm: much", "2:6", "not an amount of memory"),
    ("docker: yes", "2:9", "write `true`, `false` or a map"),
    ("docker: { image: a }", "2:11", "did you mean `images`?"),
    ("inputs: [../a]", "2:10", "without `..`"),
    ("setup: { inputs: [a] }", "2:1", "`setup` has no `run`"),
    ("junit: { max_skipped: 1 }", "2:1", "names no file"),
    ("junit: { files: a, max_skipped: 101% }", "2:33", "not a limit of skipped tests"),
    ("mock: { timout: 1s }", "2:9", "unknown key `timout` in `mock`"),
    ("mock: { release: {} }", "2:9", "cannot stand inside this overlay"),
    ("release: { extends: b }", "2:21", "cannot stand inside this overlay"),
    ("mock: { run: null }", "1:1", "(with --mock)"),
    ("release: { mock: { files: [gone] } }", "2:28", "(with --release and --mock)"),
    ("<<: 1", "2:1", "takes a map"),
    ("env: &e { A: *e }", "2:14", "inside its own anchor"),
    ("---\nrun: y", "3:1", "a second YAML document"),
    ("env:\n\tA: b", "3:2", "not tabs"),
    ("user:\u{a0}a\ntty: true", "2:1", "no-break space"),
    ("```", "2:1", "Markdown fence"),
];

#[test]
fn each_mistake_in_a_recipe_is_refused_at_its_place() {
    let wrong: Vec<_> = BAD_LINES
        .iter()
        .map(|(line, place, words)| (line, place, words, refusal(&[("a", &format!("run: x\n{line}\n"))])))
        .filter(|(_, place, words, refusal)| {
            !(refusal.contains(&format!("a.yaml:{place}\n"))
                && refusal.contains(**words)
                && refusal.contains("hint: "))
        })
        .map(|(line, place, words, refusal)| format!("{line}\nwanted at {place}: {words}\n{refusal}\n"))
        .collect();
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn no_value_becomes_shell_code() {
    refused(&[("a", "run: |\n  true\n  echo ${{ env.A }}\n")], "recipes/a.yaml:3:8", "refused in `run`");
    for operator in ["&&", "||", "|", ";", ">", ">>", "<", "&", "#", "(", "`"] {
        let refusal = refusal(&[("a", &format!("command: \"x {operator} y\""))]);
        assert!(refusal.starts_with(&format!("`{operator}` needs a shell")), "{refusal}");
    }
    refused(&[("a", "command: x 'y")], "recipes/a.yaml:1:10", "never closed");
    refused(&[("a", "command: []")], "recipes/a.yaml:1:1", "is empty");
}

#[test]
fn a_recipe_needs_an_action_and_an_image() {
    refused(&[("a", "")], "recipes/a.yaml:1:1", "neither `run` nor `command`");
    refused(&[("a", "run: x"), ("pack.yaml", "")], "recipes/a.yaml:1:1", "no `image`");
    refused(&[("a", "- run: x")], "recipes/a.yaml:1:1", "a recipe must be a map");
}

#[test]
fn a_mistake_is_shown_in_the_file_that_holds_it() {
    refused(&[("_unused", "timeout: soon")], "recipes/_unused.yaml:1:10", "not a duration");
    refused(
        &[("_b", "\nfiles: [gone]"), ("a", "extends: _b\nrun: x")],
        "recipes/_b.yaml:2:9",
        "not in the pack",
    );
    let cycle = [("a", "run: x\nneeds: [b]"), ("b", "run: x\nmock: { needs: [a] }")];
    refused(&cycle, "recipes/b.yaml:2:17", "`a` -> `b` -> `a`");
    refused(&[("pack.yaml", "flags: { no-biuld: A }")], "pack.yaml:1:10", "did you mean `no-build`?");
    refused(&[("pack.yaml", "image: ${{ matrix.v }}")], "pack.yaml:1:19", "unknown matrix axis");
    refused(&[("auth-mounts/a.yaml", "max_jobs: many")], "auth-mounts/a.yaml:1:11", "a whole number");
    assert!(refusal(&[("auth-mounts/a.yaml", "files: [../x]")]).contains("auth-mounts/a.yaml:1:9"));
}

#[test]
fn images_are_checked_with_and_without_a_release() {
    let image = |yaml| [("images/a/image.yaml", yaml), ("images/a/Other", "")];
    let at = |place: &str| format!("images/a/image.yaml:{place}");
    refused(&image("target: x"), &at("1:1"), "no file `images/a/Dockerfile`");
    refused(&image("override: ${{ env.A }}"), &at("1:1"), "no file `images/a/Dockerfile`");
    refused(&image("context: .\nrelease: { context: null }"), &at("1:1"), "(with --release)");
    refused(&image("context: ../x"), &at("1:10"), "not a folder of the checkout");
    refused(&image("context: .\nparent: a"), &at("2:9"), "a cycle in `parent`");
    refused(&image("context: .\ninputs:\n  - !docs/**"), &at("3:5"), "starts with `!` in quotes");
    assert!(refusal(&[("images/a/dockerfile", "")]).contains("neither a `Dockerfile` nor"));
    assert!(refusal(&[("images/A/Dockerfile", "")]).contains("not a name for an image"));
}

#[test]
fn file_names_must_be_clear() {
    assert!(refusal(&[("a", "run: x"), ("recipes/a.yml", "run: y")]).contains("both recipes/a.yaml and"));
    assert!(refusal(&[("recipes/a:b.yaml", "run: x")]).contains("`a:b` is not a name"));
}

#[test]
fn control_characters_do_not_reach_the_terminal() {
    for recipe in ["\"\\e[2J\": x", "run: x\nuser: \"\\e[2J\"", "run: x\n\u{1b}[2J: y", "user: \u{9b}2J"] {
        let refusal = refusal(&[("a", recipe)]);
        assert!(!refusal.contains(['\u{1b}', '\u{9b}']), "{refusal:?}");
    }
}

#[test]
fn input_past_a_limit_is_refused() {
    let says = |recipe: &str, words: &str| {
        let refusal = refusal(&[("a", recipe)]);
        assert!(refusal.contains(words) && refusal.len() < 2000, "{words}: {refusal}");
    };
    says(&"#\n".repeat(200_000), "larger than 256 KiB");
    says(&format!("env: {}{}", "[".repeat(40), "]".repeat(40)), "nested more than 32 deep");
    says(&format!("env: {}", "[".repeat(100_000)), "recipes/a.yaml:1:");
    says(&"- ".repeat(100_000), "nested more than 32 deep");
    let aliases = |each: &str| -> String {
        let level = |n: usize| format!("x-{n}: &a{n} [{}]\n", each.replace('N', &(n - 1).to_string()));
        format!("x-0: &a0 x\n{}", (1..60).map(level).collect::<String>())
    };
    says(&aliases("*aN, *aN, *aN, *aN"), "expand to more than 1024 KiB");
    says(&aliases("*aN"), "nested more than 32 deep");
    let matrix = |axes, values| {
        let values = (0..values).map(|value: usize| value.to_string()).collect::<Vec<_>>().join(",");
        format!(
            "run: x\nmatrix:\n{}",
            (0..axes).map(|axis: usize| format!("  a{axis}: [{values}]\n")).collect::<String>()
        )
    };
    says(&matrix(15, 100), "more than 5000 cells");
    says(&matrix(17, 1), "or 16 axes");

    let many = |count: usize, text: &dyn Fn(usize) -> String| {
        let files: Vec<_> = (0..count).map(|n| (format!("r{n}"), text(n))).collect();
        refusal(&files.iter().map(|(name, text)| (name.as_str(), text.as_str())).collect::<Vec<_>>())
    };
    says(&format!("{}env: {{ A: {} }}", matrix(2, 70), "x".repeat(20_000)), "more than 64 MiB");
    let (long, uses) = ("x".repeat(100_000), "${{ matrix.v.f }}".repeat(1000));
    says(
        &format!("run: x\nmatrix: {{ v: [{{ name: n, f: {long} }}] }}\nenv: {{ A: '{uses}' }}"),
        "more than 64 MiB",
    );
    assert!(many(5, &|_| matrix(2, 70)).contains("more than 20000 jobs"));
    assert!(many(limits::DEFINITIONS + 1, &|_| String::new()).contains("more than 1000 entries"));
    let chain = |n: usize| if n == 0 { "run: x".into() } else { format!("extends: r{}", n - 1) };
    assert!(many(40, &chain).contains("extends more than 32 files"));
}
