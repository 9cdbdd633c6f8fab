"""Records a Gecko app over adb."""
