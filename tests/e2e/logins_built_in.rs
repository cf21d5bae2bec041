//! The built-in logins, in a pack with a tiny image.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use crate::harness::{IMAGE, Project};

const FAR_OFF: u64 = 4_102_444_800_000;
const CLAUDE: &str = ".claude/.credentials.json";
const STORE: &str = ".openclaw/agents/main/agent/auth-profiles.json";

fn project() -> Project {
    let (project, root) = (Project::new(), Path::new(env!("CARGO_MANIFEST_DIR")));
    for entry in fs::read_dir(root.join("auth-mounts")).unwrap().map(Result::unwrap) {
        project.pack_file(
            &format!("auth-mounts/{}", entry.file_name().display()),
            fs::read(entry.path()).unwrap(),
        );
    }
    let manifest = fs::read_to_string(root.join("pack.yaml")).unwrap();
    let about_logins = manifest
        .lines()
        .filter(|line| ["profile:", "flags:", "  logins:"].iter().any(|key| line.starts_with(key)));
    project
        .pack_file("pack.yaml", format!("image: {IMAGE}\n{}", about_logins.collect::<Vec<_>>().join("\n")));
    let auth = r#"auth: { any: "${{ env.ANY || 'all' }}", optional: [openclaw] }"#;
    project.recipe("job", &format!("{auth}\nrun: grep -r '' /host-auth"));
    project
}

fn claude() -> String {
    let oauth =
        json!({ "accessToken": "claude-access", "refreshToken": "claude-refresh", "expiresAt": FAR_OFF });
    json!({ "claudeAiOauth": oauth, "mcpOAuth": { "server": { "refreshToken": "mcp-refresh" } } }).to_string()
}

fn codex() -> String {
    json!({ "tokens": { "access_token": "codex-access", "refresh_token": "codex-refresh" } }).to_string()
}

fn store() -> String {
    let oauth = json!({ "provider": "anthropic", "access": "store-access", "refresh": "store-refresh", "expires": FAR_OFF });
    json!({ "profiles": { "anthropic:me": oauth, "groq:me": { "provider": "groq", "key": "groq-key" } } })
        .to_string()
}

/// The files and variables that `job` would get, or why it would not run.
fn gets(project: &Project, any: &str) -> Result<Vec<String>, String> {
    let plan: Value =
        serde_json::from_str(&project.run(&format!("plan job --json -e ANY={any}")).exits(0).stdout())
            .unwrap();
    let job = &plan["jobs"][0];
    let names = ["login_files", "login_env"].into_iter().flat_map(|key| job[key].as_array().unwrap());
    match job["blocked"].as_str() {
        Some(reason) => Err(reason.to_owned()),
        None => Ok(names.map(|name| name.as_str().unwrap().to_owned()).collect()),
    }
}

#[test]
fn no_refresh_token_reaches_a_job_and_no_access_token_its_log() {
    let project = project();
    let portal =
        json!({ "access_token": "portal-access", "refresh_token": "portal-refresh", "expiry_date": FAR_OFF });
    project.home_file(CLAUDE, claude()).home_file(".codex/auth.json", codex()).home_file(STORE, store());
    for folder in [".gemini", ".minimax"] {
        project.home_file(&format!("{folder}/oauth_creds.json"), portal.to_string());
    }
    project.home_file(".openclaw/agents/main/agent/openclaw-agent.sqlite", "SQLite format 3\0sealed-refresh");
    let run = project.run("job").exits(0).says("only `--refresh copy` hands it over");
    let log = run.log("job");
    assert_eq!((log.matches("withheld-by-ocdock").count(), log.matches("***").count()), (6, 6), "{log}");
    assert!(!log.contains("sqlite") && !log.contains("-access") && !log.contains("-refresh"), "{log}");
    assert_eq!(run.job("job")["logins"], json!(["claude", "codex", "gemini", "minimax", "openclaw"]));
}

#[test]
fn a_subscription_serves_its_cli_and_a_key_serves_both() {
    let project = project();
    project.home_file(CLAUDE, claude()).home_file(".codex/auth.json", codex());
    assert_eq!(gets(&project, "claude-cli").unwrap(), [CLAUDE]);
    assert_eq!(gets(&project, "anthropic").unwrap_err(), "no anthropic login: set ANTHROPIC_API_KEY");
    assert_eq!(gets(&project, "openai").unwrap_err(), "no openai login: set OPENAI_API_KEY");
    let project = project.env("GEMINI_API_KEY", "k");
    project.home_file(".gemini/settings.json", "{}");
    assert_eq!(gets(&project, "google-gemini-cli").unwrap(), [".gemini/settings.json", "GEMINI_API_KEY"]);
    assert_eq!(gets(&project, "google").unwrap(), ["GEMINI_API_KEY"]);
}

#[test]
fn keys_come_in_their_rotation_forms_and_from_the_profile() {
    let project =
        project().env("OPENCLAW_PROFILE_FILE", "~/keys").env("GITHUB_TOKEN", "k").env("FAL_KEY", "k");
    project.home_file("keys", "export ZAI_API_KEYS=a,b ZAI_API_KEY_1=k OPENCLAW_LIVE_ZAI_KEY=k");
    let zai = ["OPENCLAW_LIVE_ZAI_KEY", "ZAI_API_KEYS", "ZAI_API_KEY_1"];
    assert_eq!(gets(&project, "zai,groq").unwrap(), zai);
    assert_eq!(gets(&project, "all").unwrap(), [&["FAL_KEY"], &zai[..]].concat());
}

#[test]
fn a_config_is_no_login_but_the_store_serves_its_providers() {
    let project = project();
    project.home_file(".openclaw/openclaw.json", "{ gateway: { auth: { token: 'gateway-token' } } }");
    assert!(gets(&project, "all").unwrap_err().starts_with("no login"));
    project.home_file(STORE, store());
    assert!(gets(&project, "openai").is_err());
    let log = project.run("job -e ANY=groq").exits(0).log("job");
    assert!(
        log.contains(r#""key":"***""#) && log.contains("token: '***'") && !log.contains("anthropic"),
        "{log}"
    );
}

#[test]
fn relocated_files_appear_at_their_usual_paths() {
    let project = (project()
        .env("CLAUDE_CONFIG_DIR", "~/a")
        .env("CODEX_HOME", "~/b")
        .env("OPENCLAW_CONFIG_DIR", "~/c"))
    .env("OPENCLAW_CONFIG_PATH", "~/d.json")
    .env("OPENCLAW_WORKSPACE_DIR", "~/e");
    project
        .home_file("a/.credentials.json", claude())
        .home_file("a/.claude.json", "{}")
        .home_file("b/auth.json", codex());
    project
        .home_file("c/agents/main/agent/auth-profiles.json", store())
        .home_file("d.json", "{}")
        .home_file("e/SOUL.md", "");
    let usual = [
        CLAUDE,
        ".claude.json",
        ".codex/auth.json",
        STORE,
        ".openclaw/openclaw.json",
        ".openclaw/workspace/SOUL.md",
    ];
    assert_eq!(gets(&project, "all").unwrap(), usual);
}

#[test]
fn the_auth_dirs_variable_narrows_the_files() {
    let with = |list| {
        let project = project().env("OPENCLAW_DOCKER_AUTH_DIRS", list).env("GROQ_API_KEY", "k");
        project
            .home_file(CLAUDE, claude())
            .home_file(".claude.json", "{}")
            .home_file(".claude/history.jsonl", "{}");
        project.home_file(".codex/auth.json", codex());
        project
    };
    assert_eq!(gets(&with("none"), "all").unwrap(), ["GROQ_API_KEY"]);
    assert_eq!(gets(&with(".claude"), "all").unwrap(), [CLAUDE, ".claude.json", "GROQ_API_KEY"]);
    assert_eq!(gets(&with("all"), "codex-cli").unwrap(), [".codex/auth.json"]);
    with("codex,..").run("job").exits(2).says("`..` is no login");
}

/// A database as OpenClaw has it while it runs: the newest rows are in the log alone.
fn open_database(project: &Project, path: &str, sql: &str) -> rusqlite::Connection {
    project.home_file(path, "");
    let database = rusqlite::Connection::open(project.home.join(path)).unwrap();
    database.pragma_update(None, "journal_mode", "wal").unwrap();
    database.execute_batch(&sql.replace("STORE", &store())).unwrap();
    database
}

#[test]
fn a_database_gives_the_providers_asked_for_and_the_host_keeps_its_files() {
    let agent = "CREATE TABLE auth_profile_store (store_key, store_json); CREATE TABLE cache_entries (value_json);
        INSERT INTO auth_profile_store VALUES ('primary', 'STORE'); INSERT INTO cache_entries VALUES ('other-row')";
    let shared = "CREATE TABLE config_machine_state (state_key, value_json);
        INSERT INTO config_machine_state VALUES ('authProfiles.store', 'STORE'), ('device', 'other-row')";
    for (path, sql) in [("agents/main/agent/openclaw-agent.sqlite", agent), ("state/openclaw.sqlite", shared)]
    {
        let (project, path) = (project(), format!(".openclaw/{path}"));
        let _open = open_database(&project, &path, sql);
        project.home_file(STORE, store().replace("groq", "zai"));
        assert!(gets(&project, "zai").unwrap_err().contains("auth-profiles.json is a leftover"));
        assert_eq!(gets(&project, "groq").unwrap(), [path.as_str()]);

        // Another process reads them, since closing a file here would drop the connection's locks.
        let on_host = || {
            let names = ["", "-wal", "-shm"].map(|suffix| project.home.join(format!("{path}{suffix}")));
            project.isolated("cat").args(names).output().unwrap().stdout
        };
        let before = on_host();
        let auth = "auth: { all: [anthropic], optional: [openclaw] }";
        let script = format!("grep -c -e other-row -e groq ~/{path}; strings ~/{path} | grep profiles");
        project.recipe("job", &format!("{auth}\nrun: {}", json!(format!("set +e; {script}"))));
        for (mode, refresh) in
            [("withhold", "withheld-by-ocdock"), ("write-back", "withheld-by-ocdock"), ("copy", "***")]
        {
            let run = project.run(&format!("job --refresh {mode}")).exits(0);
            let log = run.log("job");
            assert!(log.lines().any(|line| line == "0"), "{log}");
            assert!(log.contains(&format!(r#""access":"***","refresh":"{refresh}""#)), "{log}");
            assert_eq!(run.to_string().contains("cannot be written back"), mode == "write-back", "{run}");
        }
        assert!(on_host() == before);
    }
}

#[test]
fn the_state_moves_with_openclaws_own_variables() {
    let project = project().env("OPENCLAW_HOME", "~/a");
    project.home_file(&format!("a/{STORE}"), store());
    assert_eq!(gets(&project, "groq").unwrap(), [STORE]);
    let project = project.env("OPENCLAW_STATE_DIR", "~/b");
    project.home_file("b/agents/main/agent/auth-profiles.json", store().replace("groq", "zai"));
    assert!(gets(&project, "groq").is_err() && gets(&project, "zai").is_ok());
}

#[test]
fn a_gemini_login_lasts_a_night() {
    let project = project();
    let expired = json!({ "access_token": "old-access", "refresh_token": "old-refresh", "expiry_date": 1 });
    project.home_file(".gemini/oauth_creds.json", expired.to_string());
    let log = project.run("job -e ANY=gemini-cli").exits(0).says("gets its refresh token").log("job");
    assert!(log.contains(r#""refresh_token":"***""#), "{log}");
}

#[test]
fn a_server_of_ones_own_needs_no_key() {
    let project = project();
    project.home_file(".openclaw/openclaw.json", "{}");
    assert_eq!(gets(&project, "ollama").unwrap(), [".openclaw/openclaw.json"]);
    assert!(gets(&project, "ollama-cloud").is_err());
    assert!(gets(&project, "all").unwrap_err().contains("by name: lmstudio, ollama"));
}

#[test]
fn the_logins_of_droid_and_opencode_go_only_to_their_own_jobs() {
    let project = project().env("FACTORY_API_KEY", "k").env("XDG_DATA_HOME", "~/data");
    let expired = json!({ "type": "oauth", "access": "a", "refresh": "r", "expires": 1 });
    let saved = json!({ "openai": expired, "opencode": { "type": "api", "key": "k" } });
    project.home_file("data/opencode/auth.json", saved.to_string()).home_file(".factory/settings.json", "{}");
    assert!(gets(&project, "all").is_err());
    assert_eq!(gets(&project, "droid").unwrap(), [".factory/settings.json", "FACTORY_API_KEY"]);
    let project = project.env("OPENCLAW_DOCKER_AUTH_DIRS", "opencode").env("OPENCODE_API_KEY", "k");
    assert_eq!(gets(&project, "opencode").unwrap(), ["OPENCODE_API_KEY"]);
    assert_eq!(
        gets(&project, "opencode-cli").unwrap(),
        [".local/share/opencode/auth.json", "OPENCODE_API_KEY"]
    );
}

#[test]
fn the_model_lanes_take_a_codex_subscription_for_openai() {
    let project = Project::new();
    project.home_file(".codex/auth.json", codex());
    let plan = |providers: &str| {
        let mut command = project.isolated(env!("CARGO_BIN_EXE_ocdock"));
        command.args(["plan", "live-models", "live-gateway", "--release", "2026.9.6", "--json"]);
        command.envs(
            ["OPENCLAW_LIVE_PROVIDERS", "OPENCLAW_LIVE_GATEWAY_PROVIDERS"].map(|name| (name, providers)),
        );
        let plan: Value = serde_json::from_str(&project.start(&mut command).exits(0).stdout()).unwrap();
        plan["jobs"].as_array().unwrap().iter().map(|job| job["login_files"].clone()).collect::<Value>()
    };
    assert_eq!(plan("groq,openai"), json!([[".codex/auth.json"], [".codex/auth.json"]]));
    assert_eq!(plan("groq,ollama"), json!([[], []]));
}
