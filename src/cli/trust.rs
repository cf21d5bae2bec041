//! `ocdock trust`.

use std::path::Path;

use anyhow::Result;

use super::console;
use crate::pack::{Pack, PackFiles};
use crate::plan::{self, Host};
use crate::report::text;
use crate::session::{Caller, PackSource, Project, repro};
use crate::{auth, exit};

pub fn trust(project: &Project) -> Result<u8> {
    let PackSource::Found(folder) = &project.source else {
        console::say("Nothing to record: the built-in pack and a pack named by --pack are trusted already");
        return Ok(exit::OK);
    };
    let content = project.pack.own_files.all();
    auth::trust::record(&project.caller.state, folder, &content)?;
    let files = text::count(content.len() as u64, "file");
    console::say(format!(
        "Trusted {} ({files}) with your logins and variables, until it changes",
        folder.display()
    ));
    list_reach(&project.caller, &project.pack);
    Ok(exit::OK)
}

fn list_reach(caller: &Caller, pack: &Pack) {
    let host = Host { env: caller.env.clone(), ..Host::default() };
    if let Some(profile) = plan::profile_path(pack, &host) {
        console::say(format!("  the profile {profile} runs on this machine"));
    }
    for (name, login) in &pack.logins {
        let paths = login.files.iter().map(|file| &file.0.path).chain(&login.settings);
        let variables = login.env.iter().chain(login.provider_env.values().flatten());
        let named: Vec<_> = paths
            .map(|path| format!("~/{}", &**path))
            .chain(variables.map(|name| name.to_string()))
            .collect();
        console::say(format!("  the login {name} reads {}", named.join(", ")));
    }
}

pub fn trust_repro(path: &Path) -> Result<u8> {
    let (caller, opened) = (console::caller()?, repro::file::open(path)?);
    let pack = Pack::load(PackFiles::in_memory(opened.pack))?;
    auth::trust::record(&caller.state, &path.canonicalize()?, &[opened.whole])?;
    console::say(format!("Trusted {} with your logins and variables, until it changes", path.display()));
    list_reach(&caller, &pack);
    Ok(exit::OK)
}
