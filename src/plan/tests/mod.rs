mod resaved;
mod selection;
mod values;

use super::{Host, Request, Selection};

fn with_env(env: &[(&str, &str)]) -> Host {
    Host {
        env: env.iter().map(|(name, value)| ((*name).into(), (*value).into())).collect(),
        ..Host::default()
    }
}

fn request(selection: Selection) -> Request {
    Request { selection, ..Request::default() }
}
