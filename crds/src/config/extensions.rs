//! The settings that Kueue lacks. They come from flags, so that one file stays valid for both.

#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Extensions {
    /// Whether a Spark application is queued as one unit.
    pub spark: bool,
    /// Whether the visibility API is served.
    pub visibility: bool,
    /// Users, besides the controllers of kube-controller-manager, whose creations inherit their
    /// owner's submitter.
    pub trusted_controllers: Vec<String>,
    /// Users who may state the submitter of what they create.
    pub gateways: Vec<String>,
}
