# Lightning's callbacks by name. Add any as +callbacks.NAME._target_=CLASS +callbacks.NAME.ARGUMENT=VALUE.
{}
