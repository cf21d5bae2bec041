//! `ocdock trust`.

use anyhow::Result;

use super::console;
use super::project::{PackSource, Project};
use crate::report::text;
use crate::{auth, exit};

pub fn trust(project: &Project) -> Result<u8> {
    let PackSource::Found(folder) = &project.source else {
        console::say("Nothing to record: the built-in pack and a pack named by --pack are trusted already");
        return Ok(exit::OK);
    };
    let content = project.pack.content()?;
    auth::trust::record(&project.state, folder, &content)?;
    let files = text::count(content.len() as u64, "file");
    console::say(format!(
        "Trusted {} ({files}) with your logins and variables, until it changes",
        folder.display()
    ));
    Ok(exit::OK)
}
