//! `images/NAME/image.yaml`, as written.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use super::de::Placed;
use super::field::{Field, Fixed};
use super::forms::{CheckoutFolder, ImageRef, InnerPath, InputGlob, Name, Text, Variable};
use super::problem::Place;

pub const DEFAULT_DOCKERFILE: &str = "Dockerfile";

/// How to build an image.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(rename = "Image")]
pub struct ImageSpec {
    /// A folder of the checkout to build from. The default is the image's own folder in the pack.
    pub context: Option<Field<CheckoutFolder>>,
    /// Relative to the folder that `dockerfile_in` names. The default is `Dockerfile`.
    pub dockerfile: Option<Field<InnerPath>>,
    /// Where the Dockerfile is. The default is `context`.
    pub dockerfile_in: DockerfileIn,
    /// The stage to build.
    pub target: Option<Field<Name>>,
    /// Build arguments. An empty one is left out.
    pub args: IndexMap<Fixed<Variable>, Field<Text>>,
    /// A pack image or a reference that is made ready first. It arrives as the argument `PARENT`.
    pub parent: Option<Field<ImageRef>>,
    /// Globs of the context's files that enter the tag. `!` leaves out, and the last match wins.
    pub inputs: Vec<Fixed<InputGlob>>,
    /// When not empty, this reference is used and nothing is built.
    pub r#override: Option<Field<ImageRef>>,
    /// Laid over the rest by `--release`.
    #[schemars(with = "Option<ImageSpec>")]
    pub(super) release: Option<Box<Placed<ImageSpec>>>,
    /// The start of the file.
    #[serde(skip)]
    pub(super) place: Place,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum DockerfileIn {
    #[default]
    Context,
    /// The image's own folder, so that it also builds on commits older than the pack.
    Pack,
}

impl ImageSpec {
    pub fn has_dockerfile_in_pack(&self) -> bool {
        self.context.is_none() || self.dockerfile_in == DockerfileIn::Pack
    }
}
