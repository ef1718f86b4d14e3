"""The OSD map, the probe image and fio."""
