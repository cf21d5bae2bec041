//! Frees the engine's disk. Run folders are pruned by their own rule.

use anyhow::Result;

use super::{Caller, RunOptions, connect, rerun};
use crate::engine::{KIND_LABEL, OWNER_LABEL};
use crate::report::text::count;
use crate::worker::COPY_BACK_FOLDER;
use crate::worker::docker::sweep;
use crate::worker::kubernetes::PUSHED;
use crate::{image, stage};

/// `all` also takes the recipes' caches, and the options that `rerun` remembers.
pub async fn clean(caller: &Caller, options: &RunOptions, all: bool) -> Result<()> {
    let (state, say) = (&caller.state, |message: String| (caller.say)(&message));
    let engine = connect(caller, options, "").await?;
    let leftovers = sweep(&engine, state, say).await?;
    say(format!("Removed {} that dead runs left", count(leftovers as u64, "object")));
    if let Some(run) = state.live_runs()?.first() {
        say(format!("The caches stay, as run {run} may be using them; try again when it has ended"));
        return Ok(());
    }

    let ours = [format!("{OWNER_LABEL}={}", engine.identity().owner)];
    let (mut images, mut volumes) = (0, 0);
    // Newest first, so that a stage goes before the image under it.
    for image in engine.images(&ours).await? {
        // An image that someone built on one of ours has its labels, but a name of its own.
        let is_pushed = image.labels.get(KIND_LABEL).is_some_and(|kind| kind == PUSHED);
        let is_ours = |tag: &&String| {
            is_pushed
                || [image::REPOSITORY, image::SETUP_REPOSITORY, stage::REPOSITORY]
                    .iter()
                    .any(|it| tag.starts_with(it))
        };
        let tags: Vec<_> = image.tags.iter().filter(is_ours).collect();
        for reference in if image.tags.is_empty() { vec![&image.id] } else { tags } {
            images += u64::from(engine.remove_image(reference).await?);
        }
    }
    for (name, labels) in engine.volumes(&ours).await? {
        if all || labels.get(KIND_LABEL).is_some_and(|kind| kind != "cache") {
            volumes += u64::from(engine.remove_volume(&name).await?);
        }
    }
    std::fs::remove_dir_all(state.folder("cache")?)?;
    if all {
        std::fs::remove_dir_all(state.folder(rerun::FOLDER)?)?;
        std::fs::remove_dir_all(state.folder(COPY_BACK_FOLDER)?)?;
        std::fs::remove_dir_all(state.folder(stage::CACHE_RECORDS_FOLDER)?)?;
    }
    say(format!("Removed {} and {}", count(images, "image"), count(volumes, "volume")));
    Ok(())
}
