//! Who a container's user is in its image: the numbers that own its files, and its home.

use std::fs;

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};

use super::Images;
use crate::digest::Digest;
use crate::engine::{Container, ContainerSpec, ImageDetails, Owner};

const GIVEN_HOME: &str = "/home/ocdock";
const GIVEN_NAME: &str = "ocdock";

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Account {
    pub owner: Owner,
    pub home: String,
    /// The image has no home that this user can write to, so `home` has to be made.
    pub needs_home: bool,
    /// The path and new content of `/etc/passwd` and `/etc/group`, where the image has no name for a number.
    pub tables: Vec<(String, String)>,
}

impl Images {
    /// `user` is `name` or `uid`, with or without `:group`; the image's own by default.
    pub async fn account(&self, image: &ImageDetails, user: Option<&str>) -> Result<Account> {
        let user = user.unwrap_or(&image.user);
        if ["", "0", "root", "0:0"].contains(&user) {
            let home = image.home.clone().unwrap_or_else(|| "/root".to_owned());
            return Ok(Account {
                owner: Owner { uid: 0, gid: 0 },
                home,
                needs_home: false,
                tables: Vec::new(),
            });
        }
        let key = Digest::new("account 2").add(&image.variant_id).add(user).finish();
        let remembered = self.state.folder("cache/accounts")?.join(&key);
        let recall_or_look_up = async {
            if let Some(account) =
                fs::read(&remembered).ok().and_then(|json| serde_json::from_slice(&json).ok())
            {
                return Ok(account);
            }
            let account = self.look_up(image, user).await?;
            // If this fails, the next run looks it up again.
            let _ = fs::write(&remembered, serde_json::to_vec(&account)?);
            Ok(account)
        };
        self.accounts.get(key, recall_or_look_up).await
    }

    async fn look_up(&self, image: &ImageDetails, user: &str) -> Result<Account> {
        let files = self.engine.create_scratch(&image.id, Vec::new()).await?;
        let passwd = read_table(&files, "/etc/passwd").await?;
        let groups = if user.contains(':') { read_table(&files, "/etc/group").await? } else { None };
        let (owner, listed_home) =
            resolve(user, passwd.as_deref().unwrap_or_default(), groups.as_deref().unwrap_or_default())?;
        let mut own_home = None;
        for home in image.home.clone().into_iter().chain(listed_home).filter(|home| home != "/") {
            let is_theirs = match self.engine.facts().is_podman {
                true => self.is_told_to_own(image, user, &home).await?,
                false => owner_of_folder(&files, &home).await == Some(owner.uid.into()),
            };
            if is_theirs {
                own_home = Some(home);
                break;
            }
        }
        let (needs_home, home) = (own_home.is_none(), own_home.unwrap_or_else(|| GIVEN_HOME.to_owned()));
        let tables = [
            ("/etc/passwd", passwd, owner.uid, format!("{}:{GIVEN_NAME}:{home}:/bin/sh", owner.gid)),
            ("/etc/group", groups, owner.gid, String::new()),
        ];
        let tables = (tables.into_iter())
            .filter_map(|(path, table, id, rest)| Some((path.to_owned(), with_name(&table?, id, &rest)?)))
            .collect();
        Ok(Account { owner, home, needs_home, tables })
    }

    /// Podman's archives do not name a file's real owner, so a shell in the image is asked.
    async fn is_told_to_own(&self, image: &ImageDetails, user: &str, folder: &str) -> Result<bool> {
        let command = ["sh", "-c", r#"[ -d "$0" ] && [ -O "$0" ]"#, folder].map(str::to_owned).to_vec();
        let (purpose, image, user) = ("home".to_owned(), image.id.clone(), Some(user.to_owned()));
        let spec = ContainerSpec { purpose, image, user, command, ..Default::default() };
        let container = self.engine.create(spec).await?;
        let _stdio = container.start().await?;
        match container.wait().await? {
            code @ 0..=1 => Ok(code == 0),
            code => bail!("cannot tell who owns {folder}: `sh` ended with exit {code}"),
        }
    }
}

/// Empty if the image has none. `None` if it is a link, which must not be replaced.
async fn read_table(files: &Container, path: &str) -> Result<Option<String>> {
    Ok(match files.read_file(path).await? {
        Some(bytes) => Some(String::from_utf8_lossy(&bytes).into_owned()),
        None => files.download(path, |_| Ok(())).await?.is_none().then(String::new),
    })
}

/// The table with an entry for `id`, unless it has one. `whoami`, git, ssh and Node's `os.userInfo` need it.
fn with_name(table: &str, id: u32, rest: &str) -> Option<String> {
    if entry(table, &id.to_string()).is_some() {
        return None;
    }
    let name = entry(table, GIVEN_NAME).map_or(GIVEN_NAME.to_owned(), |_| format!("{GIVEN_NAME}{id}"));
    let line_end = if table.is_empty() || table.ends_with('\n') { "" } else { "\n" };
    Some(format!("{table}{line_end}{name}:x:{id}:{rest}\n"))
}

/// `None` for what is no folder, such as /dev/null.
async fn owner_of_folder(files: &Container, folder: &str) -> Option<u64> {
    let through_any_link = format!("{folder}/.");
    let owner = files.download(&through_any_link, |archive| {
        let mut archive = tar::Archive::new(archive);
        Ok(archive.entries()?.next().context("an empty archive")??.header().uid()?)
    });
    owner.await.ok().flatten()
}

/// As the engine does it: a number needs no entry, and then has group 0.
fn resolve(user: &str, passwd: &str, groups: &str) -> Result<(Owner, Option<String>)> {
    let (name, group) = user.split_once(':').map_or((user, None), |(name, group)| (name, Some(group)));
    let account = entry(passwd, name);
    let number = |entry: &Option<Vec<&str>>, field: usize| entry.as_ref()?.get(field)?.parse::<u32>().ok();
    let uid = (name.parse().ok().or(number(&account, 2))).with_context(|| {
        format!("the image has no user `{name}`; set `user` to one in its /etc/passwd, or to a number")
    })?;
    let gid = match group {
        None => number(&account, 3).unwrap_or(0),
        Some(group) => (group.parse().ok().or(number(&entry(groups, group), 2))).with_context(|| {
            format!("the image has no group `{group}`; name one in its /etc/group, or a number")
        })?,
    };
    Ok((Owner { uid, gid }, account.and_then(|fields| Some((*fields.get(5)?).to_owned()))))
}

fn entry<'a>(table: &'a str, name_or_number: &str) -> Option<Vec<&'a str>> {
    (table.lines().map(|line| line.split(':').collect::<Vec<_>>()))
        .find(|fields| fields[0] == name_or_number || fields.get(2) == Some(&name_or_number))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn users_resolve_as_on_the_engine() {
        let of = |user| {
            resolve(user, "root:x:0:0::/root:/bin/sh\napp:x:1000:100::/home/app:/bin/sh\n", "staff:x:50:\n")
                .map(|(owner, home)| (owner.uid, owner.gid, home))
        };
        let home = Some("/home/app".to_owned());
        assert_eq!(of("app").unwrap(), (1000, 100, home.clone()));
        assert_eq!(of("1000:staff").unwrap(), (1000, 50, home));
        assert_eq!(of("4242").unwrap(), (4242, 0, None));
        assert!(of("nobody").unwrap_err().to_string().contains("no user `nobody`"));
        assert!(of("app:wheel").unwrap_err().to_string().contains("no group `wheel`"));
    }
}
