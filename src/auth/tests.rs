use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use secrecy::ExposeSecret;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::credential::DUMMY;
use super::*;
use crate::plan::AuthRequest;
use crate::state::State;

const LOGINS: &str = r#"
tool:
  providers: [tool-cli]
  hint: run `tool login`
  files:
    - { path: .tool/auth.json, token: [/oauth/access], withhold: [/oauth/refresh], expires: /oauth/until }
  settings: [.tool]
  relocate: { .tool: TOOL_HOME, .tool/prefs.json: TOOL_PREFS }
  max_jobs: 2
  mock: { files: { .tool/auth.json: '{"token": "stand-in"}' } }
tool-key: { providers: [tool-cli, tool-api], env: [TOOL_KEY, TOOL_KEY_*] }
keys:
  per_provider: true
  providers: [red, dark-blue]
  env: ["{PROVIDER}_KEY"]
  provider_env: { red: [CRIMSON] }
phone: { env: [PHONE_KEY], only_by_name: true }
nosy: { settings: [.store] }
store:
  files:
    - { path: .store/*/all.json, provider: /*/for, token: [/*/value], withhold: [/*/refresh], expires: /*/until }
    - { path: .store/all.db, sealed: true }
  settings: [.store/config]
  mock: {}
"#;
const AUTH: &str = ".tool/auth.json";
const STORE: &str = ".store/main/all.json";

struct Host {
    home: TempDir,
    access: Access,
}

impl Host {
    fn new() -> Self {
        let home = tempfile::tempdir().unwrap();
        Self { access: Access { home: home.path().into(), trusted: true, ..Access::default() }, home }
    }

    fn file(self, path: &str, content: impl ToString) -> Self {
        let path = self.home.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content.to_string()).unwrap();
        self
    }

    fn env(mut self, name: &str, value: &str) -> Self {
        self.access.env.insert(name.into(), value.into());
        self
    }

    fn with(mut self, change: impl FnOnce(&mut Access)) -> Self {
        change(&mut self.access);
        self
    }

    fn vault(&self) -> anyhow::Result<Vault> {
        Vault::new(crate::pack::testing::parse(LOGINS), self.access.clone())
    }

    /// `a` is needed, `|a` is one of `any`, and `?a` is optional.
    fn ask(&self, names: &str) -> Result<Grant, Denial> {
        let mut request = AuthRequest::default();
        for name in names.split(' ') {
            match name.split_at(1) {
                ("|", name) => request.any.push(name.into()),
                ("?", name) => request.optional.push(name.into()),
                _ => request.all.push(name.into()),
            }
        }
        self.vault().unwrap().grant(&request, Duration::from_secs(600))
    }

    /// The paths and variable names that are granted.
    fn gets(&self, names: &str) -> Vec<String> {
        let grant = self.ask(names).unwrap();
        grant.files.into_iter().map(|file| file.path).chain(grant.env.into_keys()).collect()
    }

    fn skip(&self, names: &str) -> String {
        let Err(Denial::Skip(reason)) = self.ask(names) else { panic!("{:?}", self.ask(names)) };
        reason
    }

    fn error(&self, names: &str) -> String {
        let Err(Denial::Error(reason)) = self.ask(names) else { panic!("{:?}", self.ask(names)) };
        reason
    }

    fn read(&self, path: &str) -> Value {
        serde_json::from_slice(&fs::read(self.home.path().join(path)).unwrap()).unwrap()
    }

    fn take_back(&self, grant: &Grant, content: impl ToString) -> Returned {
        let state = State::at(self.home.path().join("state"));
        grant.files[0].write_back.as_ref().unwrap().take_back(content.to_string().as_bytes(), &state).unwrap()
    }
}

fn in_seconds(seconds: i64) -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs() as i64 + seconds
}

fn oauth(seconds_left: i64) -> Value {
    json!({ "oauth": { "access": "access-1", "refresh": "refresh-1", "until": in_seconds(seconds_left) }, "model": "large-2" })
}

fn store() -> Value {
    json!({
        "a/1": { "for": "red", "value": "red-value", "refresh": "red-refresh" },
        "b": { "for": "green", "value": "green-value" },
        "c": { "for": "dark-blue", "value": "blue-value", "until": 1 },
    })
}

fn handed(grant: &Grant) -> Value {
    serde_json::from_slice(grant.files[0].content.expose_secret()).unwrap()
}

#[test]
fn a_name_brings_its_logins_and_no_others() {
    let host =
        Host::new().file(AUTH, oauth(3600)).env("TOOL_KEY_2", "k").env("TOOL_KEYS", "k").env("RED_KEY", "k");
    assert_eq!(host.gets("tool"), [AUTH]);
    assert_eq!(host.gets("tool-api"), ["TOOL_KEY_2"]);
    assert_eq!(host.gets("tool-cli"), [AUTH, "TOOL_KEY_2"]);
    assert_eq!(host.gets("|red |dark-blue"), ["RED_KEY"]);
    assert_eq!(host.ask("|all").unwrap().logins, ["red", "tool", "tool-key"]);
    assert_eq!(host.ask("tool-cli").unwrap().limits, [("tool".into(), 2)]);
}

#[test]
fn a_missing_login_skips_with_the_way_to_get_one() {
    let host = Host::new().env("TOOL_KEY", " ");
    assert_eq!(host.skip("tool-cli"), "no tool-cli login: run `tool login`, or set TOOL_KEY");
    assert_eq!(host.skip("|red |dark-blue"), "no red or dark-blue login: set CRIMSON, or set DARK_BLUE_KEY");
    assert!(host.skip("|all").starts_with("no login: "));
    assert!(host.gets("?tool").is_empty());
}

#[test]
fn a_misspelt_name_is_an_error_even_beside_a_good_one() {
    let error = Host::new().env("RED_KEY", "k").error("|red |dark-bleu");
    assert_eq!(error, "`dark-bleu` is neither a login nor a provider: did you mean `dark-blue`?");
}

#[test]
fn settings_go_along_but_are_no_login() {
    let host = Host::new().file(".tool/prefs.json", "{}");
    assert!(host.skip("tool").contains("keychain"));
    assert_eq!(host.gets("?tool"), [".tool/prefs.json"]);
    assert_eq!(host.env("TOOL_KEY", "k").gets("tool-cli"), [".tool/prefs.json", "TOOL_KEY"]);
}

#[test]
fn a_folder_brings_no_links_and_no_credentials_that_were_refused() {
    let host = Host::new()
        .file(AUTH, oauth(-1))
        .file(".tool/a/b", "b")
        .file(".tool/.git/x", "x")
        .file("private", "p");
    symlink(host.home.path().join("private"), host.home.path().join(".tool/link")).unwrap();
    assert_eq!(host.gets("?tool"), [".tool/a/b"]);
}

#[test]
fn what_a_folder_holds_arrives_or_is_named() {
    let host = (Host::new().file(AUTH, oauth(3600)).file("private", "p"))
        .file(".tool/hook", "#!/bin/sh")
        .file(".tool/node_modules/x", "x");
    let at = |path: &str| host.home.path().join(".tool").join(path);
    fs::set_permissions(at("hook"), fs::Permissions::from_mode(0o700)).unwrap();
    for (link, target) in
        [("alias", "hook"), ("out", "../private"), ("up", "."), ("gone", "nowhere"), ("soft", "auth.json")]
    {
        symlink(target, at(link)).unwrap();
    }
    fs::hard_link(at("auth.json"), at("hard")).unwrap();
    let _socket = std::os::unix::net::UnixListener::bind(at("socket")).unwrap();

    let grant = host.ask("tool").unwrap();
    let files: Vec<_> = grant.files.iter().map(|file| (&*file.path, file.executable)).collect();
    assert_eq!(files, [(AUTH, false), (".tool/alias", true), (".tool/hook", true)]);
    let named = [
        "~/.tool/gone (a broken link)",
        "~/.tool/out, ~/.tool/up (a link to a folder or out",
        "~/.tool/hard, ~/.tool/soft (a link to a credentials file)",
        "~/.tool/node_modules (installed",
        "~/.tool/socket (not a regular file)",
    ];
    assert_eq!(grant.notes.len(), named.len(), "{:?}", grant.notes);
    for (note, named) in grant.notes.iter().zip(named) {
        assert!(note.contains(named), "{note}");
    }
}

#[test]
fn a_broken_link_is_the_reason_for_a_missing_login() {
    let host = Host::new();
    symlink("dotfiles/tool", host.home.path().join(".tool")).unwrap();
    assert!(host.skip("tool").contains("~/.tool (a broken link)"));
}

#[test]
fn an_expiry_counts_in_any_time_zone_and_one_that_cannot_be_read_is_named() {
    let until = |date: &str| Host::new().file(AUTH, json!({ "oauth": { "access": "a", "until": date } }));
    assert!(until("2020-03-04T05:06:07-07:00").skip("tool").contains("has expired"));
    assert_eq!(
        until("next Tuesday").ask("tool").unwrap().notes,
        ["cannot read the date at /oauth/until in ~/.tool/auth.json, so that login may have expired"]
    );
}

#[test]
fn variables_move_files_on_the_host_only() {
    let host = Host::new().file("elsewhere/auth.json", oauth(3600)).env("TOOL_HOME", "~/elsewhere");
    assert_eq!(host.gets("tool"), [AUTH]);
    let home = host.env("TOOL_PREFS", "~/p.json").access;
    let logins: BTreeMap<String, crate::pack::Login> = crate::pack::testing::parse(LOGINS);
    let moved = host_files::Home { access: &home, login: &logins["tool"] };
    assert_eq!(moved.show_pattern(".tool/prefs.json"), "~/p.json");
    assert_eq!(moved.show_pattern(".toolbox/x"), "~/.toolbox/x");
}

#[test]
fn the_refresh_token_is_withheld_wherever_it_stands() {
    let mut login = oauth(3600);
    login["backup"] = json!(["refresh-1"]);
    let host = Host::new().file(AUTH, format!("\u{feff}{login:#}\n\n").replace('\n', "\r\n"));
    let grant = host.ask("tool").unwrap();
    assert_eq!(handed(&grant).to_string(), login.to_string().replace("refresh-1", DUMMY));
    let secrets = grant.secrets();
    assert_eq!(
        secrets.iter().map(|secret| secret.expose_secret()).collect::<Vec<_>>(),
        ["access-1", "refresh-1"]
    );
    assert_eq!(handed(&host.with(|access| access.refresh = Refresh::Copy).ask("tool").unwrap()), login);
}

#[test]
fn a_login_that_would_lapse_skips_unless_it_can_be_refreshed() {
    assert!(Host::new().file(AUTH, oauth(-1)).skip("tool").contains("auth.json has expired"));
    let host = Host::new().file(AUTH, oauth(330));
    assert!(host.skip("tool").contains("expires in 5m, within the job's timeout of 10m"));
    assert_eq!(host.with(|access| access.refresh = Refresh::Copy).gets("tool"), [AUTH]);
}

#[test]
fn a_broken_file_is_named_and_never_handed_over() {
    for content in ["", " \n", r#"{"oauth": {"refresh": "refresh-1""#, r#""refresh-1""#] {
        let host = Host::new().file(AUTH, content);
        let error = host.error("tool");
        assert!(error.contains("~/.tool/auth.json is ") && !error.contains("refresh-1"), "{error}");
        let grant = host.env("TOOL_KEY", "k").ask("tool-cli").unwrap();
        assert!(grant.files.is_empty() && grant.notes[0].contains("~/.tool/auth.json is "));
    }
    assert!(Host::new().file(AUTH, "{}").skip("tool").contains("holds no token"));
}

#[test]
fn a_folder_over_the_limit_is_left_out() {
    let host = Host::new().file(AUTH, oauth(3600));
    fs::File::create(host.home.path().join(".tool/huge")).unwrap().set_len(1 << 30).unwrap();
    assert_eq!(host.gets("tool"), [AUTH]);
    assert!(host.ask("tool").unwrap().notes[0].contains("~/.tool is over the limit"));
}

#[test]
fn a_store_serves_its_working_entries_to_jobs_that_name_it() {
    let host = Host::new().file(STORE, store());
    host.skip("red");
    assert!(host.skip("dark-blue ?store").contains("has expired"));
    let only_red = json!({ "a/1": { "for": "red", "value": "red-value", "refresh": DUMMY } });
    assert_eq!(handed(&host.ask("red ?store").unwrap()), only_red);
    assert_eq!(host.gets("green ?store"), [STORE]);
    assert_eq!(handed(&host.ask("store").unwrap())["b"], store()["b"]);
    Host::new().file(".store/config", "key = 'value'").skip("|all ?store");
}

#[test]
fn only_copy_hands_over_a_sealed_file() {
    let host = Host::new().file(".store/all.db", "\0");
    assert!(host.skip("store").contains("--refresh copy"));
    let host = host.with(|access| access.refresh = Refresh::WriteBack);
    assert!(host.skip("store").contains("--refresh copy"));
    assert_eq!(host.with(|access| access.refresh = Refresh::Copy).gets("store"), [".store/all.db"]);
}

#[test]
fn the_logins_flag_narrows_files_and_never_widens() {
    let mut host = Host::new().file(AUTH, oauth(3600)).file(STORE, store()).env("RED_KEY", "k");
    for (list, expected) in [
        ("all", &[STORE, AUTH, "RED_KEY"][..]),
        ("none", &["RED_KEY"]),
        (" .tool/, ", &[AUTH, "RED_KEY"]),
        ("store,red", &[STORE, "RED_KEY"]),
    ] {
        host.access.only = Some(list.into());
        assert_eq!(host.gets("|all"), expected, "{list}");
        assert_eq!(host.gets("red"), ["RED_KEY"]);
    }
    assert!(host.skip("tool").contains("--logins"));
    for list in ["..", ".", "/", ".ssh", ".tool/../.ssh"] {
        host.access.only = Some(list.into());
        assert!(host.vault().is_err(), "{list}");
    }
}

#[test]
fn mock_gives_stand_ins_and_an_untrusted_pack_nothing() {
    let host = Host::new().file(AUTH, oauth(3600)).file(".store/config", "c").env("TOOL_KEY", "real");
    let host = host.with(|access| access.trusted = false);
    assert!(host.skip("tool-cli").contains("`ocdock trust`"));
    assert!(host.gets("?tool").is_empty());
    let host = host.with(|access| access.mock = true);
    let grant = host.ask("tool-cli store").unwrap();
    assert_eq!((grant.files.len(), handed(&grant)), (1, json!({ "token": "stand-in" })));
    assert_eq!(grant.env["TOOL_KEY"].expose_secret(), "made-up-key-for-tool-key");
}

#[test]
fn a_snapshot_is_readable_to_any_uid() {
    let host = Host::new().file(AUTH, oauth(3600));
    let snapshot = host.home.path().join("snapshot");
    host.ask("tool").unwrap().write_snapshot(&snapshot).unwrap();
    let mode = |path| fs::metadata(snapshot.join(path)).unwrap().permissions().mode() & 0o777;
    assert_eq!([mode(""), mode(".tool"), mode(AUTH)], [0o755, 0o755, 0o644]);
}

#[test]
fn write_back_saves_the_rotated_entry_and_nothing_else() {
    let host = Host::new().file(STORE, store()).with(|access| access.refresh = Refresh::WriteBack);
    let grant = host.ask("red ?store").unwrap();
    for unrotated in [handed(&grant), json!({}), json!({ "a/1": { "refresh": "" } })] {
        assert_eq!(host.take_back(&grant, unrotated), Returned::Unchanged);
    }
    let rotated = json!({ "for": "red", "value": "value-2", "refresh": "refresh-2" });
    let mut expected = store();
    expected["a/1"] = rotated.clone();
    for _ in 0..2 {
        assert_eq!(host.take_back(&grant, json!({ "a/1": rotated, "b": "planted" })), Returned::Saved);
        assert_eq!(host.read(STORE), expected);
    }
}

#[test]
fn write_back_keeps_both_logins_when_the_host_has_changed() {
    let host = Host::new().file(AUTH, oauth(3600)).with(|access| access.refresh = Refresh::WriteBack);
    let grant = host.ask("tool").unwrap();
    let host = host.file(AUTH, json!({ "new": "login" }));
    let rotated = json!({ "oauth": { "refresh": "refresh-2" } });
    let Returned::SetAside(message) = host.take_back(&grant, &rotated) else { panic!("not set aside") };
    assert_eq!(host.read(AUTH), json!({ "new": "login" }));
    assert_eq!(host.read(message.rsplit(' ').next().unwrap()), rotated);
}

#[test]
fn all_leaves_out_a_login_that_is_only_by_name() {
    let host = Host::new().env("PHONE_KEY", "made-up");
    assert!(host.skip("|all").starts_with("no login"));
    assert_eq!(host.gets("phone"), ["PHONE_KEY"]);
}

#[test]
fn a_folder_of_settings_carries_no_other_logins_credentials() {
    let host = Host::new().file(STORE, "malformed, with a refresh token").file(".store/config", "x");
    assert_eq!(host.gets("?nosy"), [".store/config"]);
}

#[test]
fn an_optional_store_gives_only_the_entries_of_the_optional_providers() {
    let entries =
        json!({ "a": { "for": "red", "value": "wanted" }, "b": { "for": "green", "value": "private" } });
    let grant = Host::new().file(STORE, entries).ask("?red ?store").unwrap();
    let snapshot = tempfile::tempdir().unwrap();
    grant.write_snapshot(snapshot.path()).unwrap();
    let store = fs::read_to_string(snapshot.path().join(STORE)).unwrap();
    assert!(store.contains("wanted") && !store.contains("private"), "{store}");
}

#[test]
fn every_secret_covers_each_provider_and_the_tokens_in_a_database() {
    let host = Host::new().env("DARK_BLUE_KEY", "in-a-variable").env("PHONE_KEY", "by-name");
    let host = host.file(".store/all.db", "\0{\"refresh\":\"in-a-database\"}\n\0");
    let (logins, Access { home, env, .. }) =
        (LoginIndex::new(crate::pack::testing::parse(LOGINS)).unwrap(), host.access.clone());
    let secrets = [logins.secrets_in_variables(&env), logins.secrets_in_files(home, env)].concat();
    for secret in ["in-a-variable", "by-name", "in-a-database"] {
        assert!(secrets.iter().any(|found| found.expose_secret() == secret), "{secret}");
    }
}
